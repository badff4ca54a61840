stages:
  - id: tracks
    type: source
    connector: jdbc
    connection: warehouse
    options: { query: "select id, name, composer from track order by id" }
  - id: out
    type: sink
    connector: file
    inputs: [tracks]
    options: { path: out/tracks.csv }
