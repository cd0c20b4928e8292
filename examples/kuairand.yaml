# Short-video impressions from KuaiRand (Gao et al., CIKM 2022, CC BY-SA 4.0): 222,441 rows of 108
# fields. README.md in this folder describes the two files, which are not part of this repository.
data:
  path: ../../shared/data/kuairand/impressions.parquet
  label: is_click
  user: [user_id, tab]
  split: {column: date, validation_from: 20220504, test_from: 20220506}
fields: ../../shared/data/kuairand/fields.csv
select: {top_k: 12}
