/* page.h: the targets, as a web page and as Parca's /api/targets. On the loop's thread. */
#pragma once

#include "common/net/request.h"
#include "common/service/service.h"
#include "scraper/roster.h"

struct page {
    struct roster *roster;
    struct exporter *exporter;
    const struct err *reload_error; /* Zeros if there is none. */
    uint64_t listings;
};

/* `page` and `arena` outlive the routes. */
bool page_mount(struct page *page, struct arena *arena, const struct service_context *context,
                const char *prefix, struct err *err) MUST_USE;

/* The rest is for page.c, page_html.c and page_json.c. */

enum row_state {
    ROW_DOWN,
    ROW_UNKNOWN,
    ROW_UP,
    ROW_DROPPED,
    ROW_STATES
};

/* One member of a group, with one of its job's profiles. */
struct row {
    const struct job *job;
    const struct profile_config *profile;
    struct claim claim;
    struct reader packed;
    enum row_state state;
};

typedef VEC(struct row) page_rows;

/* A row in words, with nothing secret in it. */
struct row_text {
    const char *url; /* Empty unless it is active. */
    const char *error;
    const char *hint;
    struct labels before;
    struct labels after;
};

/* Lists a job's rows together, and each target once. False when the arena refuses. */
bool page_list(struct page *page, struct arena *arena, page_rows *out) MUST_USE;
bool page_describe(const struct page *page, struct arena *arena, const struct row *row,
                   struct row_text *out) MUST_USE;

void page_reply(struct request *request, const char *content_type, const struct buffer *body);
void page_html_handle(struct request *request);
void page_json_handle(struct request *request);
