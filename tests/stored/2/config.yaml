version: 2
data: {path: shop.parquet, label: click, request: request}
fields:
  age: {kind: numeric, side: user}
  item_id: {kind: categorical, side: item}
  tags: {kind: multi, side: item}
  query.match: {kind: categorical}
  noise: {kind: numeric}
select: {budget: 80%, keep: [age, item_id, tags]}
funnel: {candidates: 100, passed: 3, shown: 2}
encoding: {buckets: 4}
model: {width: 2, hidden: [8]}
catalogue: {path: items.parquet, id: item_id}
