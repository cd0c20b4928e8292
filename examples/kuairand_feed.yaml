# A feed on KuaiRand (Gao et al., CIKM 2022, CC BY-SA 4.0): four labels, three sequences and a
# vector. kuairand_feed.py writes the log. The compute types are model-labelled.
data:
  path: feed.parquet
  label:
    is_click: {}
    long_view: {}
    is_like: {weight: 5}
    watch_seconds: {kind: amount, weight: 0.01}
  user: [user_id, tab]
  split: {column: date, validation_from: 20220504, test_from: 20220506}
fields:
  user_id: {kind: categorical, side: user}
  tab: {kind: categorical, side: user}
  hour: {kind: numeric, side: user}
  user_active_degree: {kind: categorical, side: user}
  user_follow_user_num: {kind: numeric, side: user}
  hist_len: {kind: numeric, side: user, compute: complex}
  hist_long_cnt: {kind: numeric, side: user, compute: complex}
  hist_like_cnt: {kind: numeric, side: user, compute: complex}
  watch_seq: {kind: sequence, side: user, compute: complex, keys: video_id}
  long_watch_seq: {kind: sequence, side: user, compute: complex, keys: video_id}
  like_seq: {kind: sequence, side: user, compute: complex, keys: video_id}
  video_id: {kind: categorical, side: item}
  video_vector: {kind: vector, side: item}
  duration_ms: {kind: numeric, side: item}
  author_id: {kind: categorical, side: item}
  tag: {kind: multi, side: item, delimiter: ","}
  stat_play_progress: {kind: numeric, side: item}
  stat_like_cnt: {kind: numeric, side: item}
  cross_tag_long: {kind: numeric, side: cross, compute: complex}
select: {top_k: 10}
