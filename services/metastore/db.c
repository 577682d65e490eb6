#include "services/metastore/db.h"

#include <assert.h>
#include <sqlite3.h>
#include <stdlib.h>

#include "common/base/hash.h"

/* Comfortably more than the statements that the source has. */
#define CACHE_SLOTS 512

struct cached_statement {
    const char *sql;
    sqlite3_stmt *statement;
};

struct db {
    sqlite3 *sqlite;
    struct err failure;
    size_t cached_count;
    struct cached_statement cache[CACHE_SLOTS];
};

static void note_failure(struct db *db, int status)
{
    if (db->failure.code == ERR_NONE)
        err_format(&db->failure, status == SQLITE_NOMEM ? ERR_OVERLOADED : ERR_INTERNAL,
                   "the metastore's index failed: %s", sqlite3_errmsg(db->sqlite));
}

bool db_check(struct db *db, struct err *err)
{
    if (db->failure.code == ERR_NONE)
        return true;
    *err = db->failure;
    db->failure.code = ERR_NONE;
    return false;
}

static int open_in_memory(sqlite3 **out)
{
    return sqlite3_open_v2(":memory:", out,
                           SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL);
}

bool db_new(const char *schema, struct db **out, struct err *err)
{
    struct db *db = calloc(1, sizeof *db);
    if (!db)
        return err_set(err, ERR_OVERLOADED, "out of memory for the metastore's index");
    /* Vacuuming gives memory back and keeps snapshots small. Sorting in memory works on a full
     * disk too. */
    int status = open_in_memory(&db->sqlite);
    if (status == SQLITE_OK)
        status = sqlite3_exec(db->sqlite, "PRAGMA auto_vacuum = FULL; PRAGMA temp_store = MEMORY",
                              NULL, NULL, NULL);
    if (status == SQLITE_OK)
        status = sqlite3_exec(db->sqlite, schema, NULL, NULL, NULL);
    if (status != SQLITE_OK)
        note_failure(db, status);
    if (!db_check(db, err)) {
        db_free(db);
        return false;
    }
    *out = db;
    return true;
}

static void forget_statements(struct db *db)
{
    for (size_t i = 0; i < CACHE_SLOTS; i++) {
        sqlite3_finalize(db->cache[i].statement);
        db->cache[i] = (struct cached_statement){0};
    }
    db->cached_count = 0;
}

void db_free(struct db *db)
{
    if (!db)
        return;
    forget_statements(db);
    sqlite3_close(db->sqlite);
    free(db);
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    size_t slot = hash_pair((uintptr_t)sql, 0) % CACHE_SLOTS;
    for (; db->cache[slot].sql; slot = (slot + 1) % CACHE_SLOTS)
        if (db->cache[slot].sql == sql)
            return db->cache[slot].statement;

    sqlite3_stmt *statement;
    int status =
        sqlite3_prepare_v3(db->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, NULL);
    if (status != SQLITE_OK) {
        note_failure(db, status);
        return NULL;
    }
    db->cached_count++;
    assert(db->cached_count < CACHE_SLOTS);
    db->cache[slot] = (struct cached_statement){sql, statement};
    return statement;
}

static int bind_value(sqlite3_stmt *statement, int at, const struct db_value *value)
{
    if (value->type == DB_TYPE_INT)
        return sqlite3_bind_int64(statement, at, value->integer);
    /* A NULL pointer would bind SQL's NULL. */
    const char *data = value->bytes.size ? (const char *)value->bytes.data : "";
    if (value->type == DB_TYPE_TEXT)
        return sqlite3_bind_text64(statement, at, data, value->bytes.size, SQLITE_STATIC,
                                   SQLITE_UTF8);
    return sqlite3_bind_blob64(statement, at, data, value->bytes.size, SQLITE_STATIC);
}

struct db_rows db_query(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *statement = prepare(db, sql);
    if (!statement)
        return (struct db_rows){db, NULL};
    assert(!sqlite3_stmt_busy(statement));
    int count = 0;
    for (; values[count].type != DB_TYPE_END; count++) {
        int status = bind_value(statement, count + 1, &values[count]);
        if (status != SQLITE_OK) {
            note_failure(db, status);
            return (struct db_rows){db, NULL};
        }
    }
    assert(count == sqlite3_bind_parameter_count(statement));
    return (struct db_rows){db, statement};
}

bool db_next(struct db_rows *rows)
{
    if (!rows->statement)
        return false;
    int status = sqlite3_step(rows->statement);
    if (status != SQLITE_ROW && status != SQLITE_DONE)
        note_failure(rows->db, status);
    return status == SQLITE_ROW;
}

void db_finish(struct db_rows *rows)
{
    sqlite3_reset(rows->statement);
}

int64_t db_run(struct db *db, const char *sql, const struct db_value *values)
{
    struct db_rows rows = db_query(db, sql, values);
    db_next(&rows);
    db_finish(&rows);
    return sqlite3_changes64(db->sqlite);
}

int64_t db_number(struct db *db, int64_t fallback, const char *sql, const struct db_value *values)
{
    struct db_rows rows = db_query(db, sql, values);
    bool found = db_next(&rows) && sqlite3_column_type(rows.statement, 0) != SQLITE_NULL;
    int64_t number = found ? db_int(&rows, 0) : fallback;
    db_finish(&rows);
    return number;
}

int64_t db_int(const struct db_rows *rows, int column)
{
    return sqlite3_column_int64(rows->statement, column);
}

uint64_t db_uint(const struct db_rows *rows, int column)
{
    return (uint64_t)db_int(rows, column);
}

const char *db_text(const struct db_rows *rows, int column)
{
    const char *text = (const char *)sqlite3_column_text(rows->statement, column);
    if (!text && sqlite3_errcode(rows->db->sqlite) == SQLITE_NOMEM)
        note_failure(rows->db, SQLITE_NOMEM);
    return text ? text : "";
}

struct bytes db_blob(const struct db_rows *rows, int column)
{
    const uint8_t *data = sqlite3_column_blob(rows->statement, column);
    return (struct bytes){data, data ? (size_t)sqlite3_column_bytes(rows->statement, column) : 0};
}

int64_t db_inserted(struct db *db)
{
    return sqlite3_last_insert_rowid(db->sqlite);
}

int64_t db_size_bytes(struct db *db)
{
    return DB_NUMBER(db, 0,
                     "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
}

bool db_save(struct db *db, struct bytes *image, struct err *err)
{
    sqlite3_int64 size;
    const uint8_t *data = sqlite3_serialize(db->sqlite, "main", &size, 0);
    if (!data)
        return err_set(err, ERR_OVERLOADED, "out of memory for a snapshot of the index");
    *image = (struct bytes){data, (size_t)size};
    return true;
}

void db_image_free(struct bytes image)
{
    sqlite3_free((void *)image.data);
}

/* The image is copied page by page, not adopted: an adopted one grows by doubling, and its
 * pages are then held a second time in the page cache. */
bool db_load(struct db *db, struct bytes image, struct err *err)
{
    forget_statements(db);
    sqlite3 *source = NULL;
    sqlite3_int64 size = (sqlite3_int64)image.size;
    int status = open_in_memory(&source);
    if (status == SQLITE_OK)
        status = sqlite3_deserialize(source, "main", (uint8_t *)image.data, size, size,
                                     SQLITE_DESERIALIZE_READONLY);
    if (status == SQLITE_OK) {
        sqlite3_backup *backup = sqlite3_backup_init(db->sqlite, "main", source, "main");
        status = backup ? sqlite3_backup_step(backup, -1) : SQLITE_NOMEM;
        sqlite3_backup_finish(backup);
    }
    sqlite3_close(source);
    if (status != SQLITE_DONE)
        return err_set(err, ERR_CORRUPT, "loading a snapshot of the index: %s",
                       sqlite3_errstr(status));
    return true;
}
