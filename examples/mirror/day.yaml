# Stands in for the store's own application: it gives the tracks of one day.
stages:
  - id: tracks
    type: source
    connector: file
    options: { path: "days/${DAY}.jsonl" }
  - id: store
    type: sink
    connector: jdbc
    connection: store
    inputs: [tracks]
    options: { table: track, primary_key: [id], mode: mirror }
