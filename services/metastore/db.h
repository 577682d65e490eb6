/* db.h: an SQLite database in memory, with cached statements. One thread at a time.
 *
 * A failure is remembered, so a caller checks once, with db_check(). Until then a statement
 * that failed looks like one with no rows. `sql` must be a literal, because its address is the
 * cache's key, and a statement must not be run again while its rows are being read.
 *
 *     DB_EACH(row, db, "SELECT key FROM objects WHERE job = ?", DB_INT(job))
 *         puts(db_text(&row, 0));
 */
#pragma once

#include "common/base/bytes.h"
#include "common/base/err.h"

struct db;
struct sqlite3_stmt;

enum db_type {
    DB_TYPE_END,
    DB_TYPE_INT,
    DB_TYPE_TEXT,
    DB_TYPE_BLOB,
};

/* Text and blobs are borrowed until the statement is done. */
struct db_value {
    enum db_type type;
    int64_t integer;
    struct bytes bytes;
};

#define DB_INT(value) ((struct db_value){DB_TYPE_INT, (int64_t)(value)})
#define DB_TEXT(text) ((struct db_value){DB_TYPE_TEXT, 0, bytes_of(text)})
#define DB_BLOB(blob) ((struct db_value){DB_TYPE_BLOB, 0, blob})

struct db_rows {
    struct db *db;
    struct sqlite3_stmt *statement;
};

/* `schema` is any number of statements. */
bool db_new(const char *schema, struct db **out, struct err *err) MUST_USE;
void db_free(struct db *db);

/* Reports the first failure since the last check, and forgets it. */
bool db_check(struct db *db, struct err *err) MUST_USE;

/* For the macros below. `values` ends with one of DB_TYPE_END. */
struct db_rows db_query(struct db *db, const char *sql, const struct db_value *values);
bool db_next(struct db_rows *rows);
void db_finish(struct db_rows *rows);
int64_t db_run(struct db *db, const char *sql, const struct db_value *values);
int64_t db_number(struct db *db, int64_t fallback, const char *sql, const struct db_value *values);

#define DB_VALUES(...) ((const struct db_value[]){{DB_TYPE_END}, ##__VA_ARGS__, {DB_TYPE_END}} + 1)

/* Declares `rows` and runs the body for each. The body may break or return. */
#define DB_EACH(rows, db, sql, ...)                                \
    for (__attribute__((cleanup(db_finish))) struct db_rows rows = \
             db_query(db, "" sql, DB_VALUES(__VA_ARGS__));         \
         db_next(&(rows));)

/* Yields how many rows changed. */
#define DB_RUN(db, sql, ...) db_run(db, "" sql, DB_VALUES(__VA_ARGS__))

/* Yields the first column of the first row, or `fallback` if there is none or it is NULL. */
#define DB_NUMBER(db, fallback, sql, ...) db_number(db, fallback, "" sql, DB_VALUES(__VA_ARGS__))

/* Text and blobs last until the next row. NULL reads as empty. */
int64_t db_int(const struct db_rows *rows, int column);
uint64_t db_uint(const struct db_rows *rows, int column);
const char *db_text(const struct db_rows *rows, int column);
struct bytes db_blob(const struct db_rows *rows, int column);

/* The row ID of the latest insert. */
int64_t db_inserted(struct db *db);

int64_t db_size_bytes(struct db *db);

/* A copy of the whole database, to be given back to db_image_free(). */
bool db_save(struct db *db, struct bytes *image, struct err *err) MUST_USE;
void db_image_free(struct bytes image);

/* Replaces the whole database. */
bool db_load(struct db *db, struct bytes image, struct err *err) MUST_USE;
