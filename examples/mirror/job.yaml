stages:
  - id: store
    type: source
    connector: jdbc
    connection: store
    options: { tables: ["*"] }
  - id: copy
    type: sink
    connector: jdbc
    connection: warehouse
    inputs: [store]
    options: { table: "{table}", mode: mirror }
