connections:
  store: { connector: jdbc, url: "sqlite:out/store.db" }
  warehouse: { connector: jdbc, url: "duckdb:out/warehouse.duckdb" }
