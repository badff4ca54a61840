export { UrlParameters } from './address.js';
export type { Endpoint, UrlSupport } from './address.js';
export { scan, STANDARD_QUOTED_TEXT, unknownParam } from './bind-params.js';
export { Calls, closing } from './calls.js';
export type { Activity, Link } from './calls.js';
export { anotherHistory, EventQueue, RELOAD } from './changes/change-log.js';
export type {
  Begun,
  CapturedTable,
  Cascade,
  Cells,
  ChangeLog,
  Formula,
  LogEvent,
  OpenLog,
  Position,
  Start,
  Unlogged,
} from './changes/change-log.js';
export { captureOptions, givesRows } from './changes/options.js';
export type { CaptureOptions } from './changes/options.js';
export { capturing } from './changes/source.js';
export { anotherColumn, matchColumns, outOfDate } from './changes/table-state.js';
export { keyIndexes } from './changes/tables.js';
export { byTable, catalogTable, collected } from './collector.js';
export type { CatalogRow, ColumnEntry, KeyEntry } from './collector.js';
export { settingsOf } from './connection.js';
export type { Access, ConnectionOptions, Settings } from './connection.js';
export { holdsAll, isSameType } from './copied-types.js';
export { defineDialect } from './define.js';
export { ROW_NUMBER } from './dialect.js';
export type {
  Dialect,
  DialectSpec,
  Field,
  Lines,
  ListedTable,
  QuerySupport,
  Result,
  Selection,
  Table,
  TableColumn,
  TableName,
} from './dialect.js';
export { atServerOf, connectToAny } from './hosts.js';
export type { Role } from './hosts.js';
export { repeatsKey } from './json-text.js';
export { shortLabel, tableLabel, throwAny } from './names.js';
export type { Problem } from './names.js';
export {
  clearing,
  FINITE,
  WITHOUT_NUL,
  fitsSingle,
  refusing,
  shortestSingle,
  signed,
  sizesOf,
  unsigned,
  UUID,
} from './native-types.js';
export type { CellText, Copied, Inner, Refusal, Typed } from './native-types.js';
export type { OpenTransaction, ReadSupport } from './read/support.js';
export type { Survey } from './read/survey.js';
export type { Need, Rights } from './rights.js';
export { plainCell, RowQueue, Session } from './session.js';
export type { CellWriter, DriverResult } from './session.js';
export {
  boundText,
  columnList,
  doubleQuote,
  fromClause,
  joinSql,
  numbered,
  quoteTable,
  render,
  selectStatement,
  sql,
} from './sql.js';
export type { Bound, Sql } from './sql.js';
export {
  bytesCell,
  bytesOfHex,
  CHUNK_BYTES,
  escapeCell,
  linesOf,
  NULL_CELL,
  parseLines,
  rowRuns,
  TEXT_MARK,
  unescapeCell,
} from './tabbed.js';
export { atLeast, checksName, MODE_NAMES, readPem, SYSTEM, tlsConnectOptions, tlsFailure, tlsSettings } from './tls.js';
export type { Tls, TlsOption } from './tls.js';
export type { Deletion, EarlyWrites, Numbered, SingleStatements, WriteSupport } from './write/support.js';
export { keepsDigits } from './write/value-writer.js';
export { refuseKeyChange } from './write/widen.js';
