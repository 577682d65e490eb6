/* save.h: runs an export and puts it where the user wants it. */
#pragma once

#include "cli/query/query.h"

/* `path` is a file, "-" for standard output, or NULL for that too unless it is a terminal or the
 * output is JSON: then the export goes into a new file, by the name that the server suggests.
 * An empty selection fails, and leaves an existing file as it was. */
bool save_export(struct query *query, const Api__ExportRequest *request, const char *path,
                 struct err *err) MUST_USE;
