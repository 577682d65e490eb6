/* symbols.h: the routes that take and manage symbols. The frontend has no bucket, so it passes an
 * upload on to the query-backends, a part at a time.
 *
 *     upload.c      the transfer, and POST /api/v1/symbols
 *     debuginfo.c   Pyroscope's service
 *     listings.c    the calls of flarestack.v1.QueryService
 */
#pragma once

#include "common/service/symbol_records.h"
#include "proto/flarestack/backend/v1/backend.pb-c.h"
#include "proto/flarestack/v1/query.pb-c.h"
#include "services/query-frontend/frontend.h"

#define SYMBOLS_NAME_MAX_BYTES 255

bool symbols_mount(struct frontend *frontend, struct err *err) MUST_USE;

/* The rest is between the files above. */

bool debuginfo_mount(struct frontend *frontend, struct err *err) MUST_USE;

/* For routes that carry a file or wait for it to be parsed. */
bool upload_mount(struct frontend *frontend, const struct route *routes, size_t route_count,
                  struct err *err) MUST_USE;

/* A file on its way, as request->stream. */
struct upload {
    Meta__SymbolFile file;
    struct blob_name blob;
};

/* Sets request->stream, for a file that `described` says something of. It is borrowed. */
bool upload_begin(struct request *request, const Meta__SymbolFile *described, struct err *err)
    MUST_USE;

/* Stores the next part, unless it is empty. */
bool upload_add(struct request *request, struct bytes part, struct err *err) MUST_USE;

/* Has the stored upload parsed and recorded. The result is in the request's arena. */
bool upload_index(struct request *request, const Meta__SymbolFile *file,
                  Backend__IndexSymbolsResponse **out, struct err *err) MUST_USE;

/* Sets *out to the one spelling of an ID, which may be empty. `what` is for the message. */
bool symbols_check_id(struct arena *arena, const char *what, struct bytes text, char **out,
                      struct err *err) MUST_USE;

/* The file's name as it is kept: its last part, cut short if need be. */
char *symbols_file_name(struct arena *arena, struct bytes path) MUST_USE;

/* A page of the tenant's records of one kind, decoded. */
struct symbol_page {
    Meta__SymbolFile **files;
    size_t count;
    bool more;
};

bool symbols_list(const struct request *request, struct arena *arena, const char *kind,
                  const char *after, struct symbol_page *out, struct err *err) MUST_USE;

/* Also forgets an upload that is under way. */
bool symbols_delete(const struct request *request, struct arena *arena, char *id, bool *found,
                    struct err *err) MUST_USE;

/* It borrows the file's texts. */
void symbols_describe(const Meta__SymbolFile *file, Api__Symbols *out);
