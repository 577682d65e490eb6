/* regress.h: finding regressions, as a part of the query-frontend. docs/regressions.md has the use
 * and the method.
 *
 *     compare.h, onsets.h    the statistics, as pure functions
 *     trial.h                reads two sides, compares them and words the findings
 *     releases.h, search.h   which sides to compare, for one service
 *     requests.h             how many requests a side served
 *     pass.h, findings.h     the background pass, and what it stores
 *     webhook.h              delivers each stored finding
 */
#pragma once

#include "common/collect/http_settings.h"
#include "common/profile/panel.h"
#include "common/profile/selector.h"
#include "services/query-frontend/frontend.h"

struct regress_config {
    struct flag_list version_labels;
    struct flag_list instance_labels;
    const char *min_increase;
    int64_t interval_ns;
    const char *webhook_url;
    const char *webhook_format;
    const char *webhook_token_file;
    const char *prometheus_url;
    const char *prometheus_token_file;
    const char *prometheus_tenants;
    const char *request_counter;
};

#define REGRESS_DEFAULT_MIN_INCREASE 0.0025

/* Rows for the flags of a config with a `struct regress_config regress`. */
/* clang-format off */
#define REGRESS_FLAGS(config)                                                                      \
    {"version-labels", FLAG_LIST(config, regress.version_labels),                                  \
     "service.version,service_version,version",                                                    \
     "Labels that may hold a service's version. The first that varies is used."},                  \
    {"instance-labels", FLAG_LIST(config, regress.instance_labels), INSTANCE_LABELS,               \
     "Labels that tell one replica from another. Series that differ in nothing else are summed "   \
     "ahead of time, and count as pods when releases are compared."},                              \
    {"regression-min-increase", FLAG_STRING(config, regress.min_increase), "0.25%",                \
     "The smallest regression to report, as a share of a service's cost.", "PERCENT"},             \
    {"regression-interval", FLAG_DURATION(config, regress.interval_ns), "10m",                     \
     "How often to look for regressions in the background. 0 is never."},                          \
    {"regression-webhook", FLAG_STRING(config, regress.webhook_url), NULL,                         \
     "Where to post each new finding.", "URL"},                                                    \
    {"regression-webhook-format", FLAG_STRING(config, regress.webhook_format), "alertmanager",     \
     "Alerts for Alertmanager's /api/v2/alerts; what Alertmanager posts to its own webhooks; or "  \
     "the finding alone.", .choices = "alertmanager|alertmanager-webhook|json"},                   \
    {"regression-webhook-token-file", FLAG_STRING(config, regress.webhook_token_file), NULL,       \
     "A bearer token for the webhook.", "FILE"},                                                   \
    {"prometheus-url", FLAG_STRING(config, regress.prometheus_url), NULL,                          \
     "A Prometheus-compatible server that has the services' request counters.", "URL"},            \
    {"prometheus-token-file", FLAG_STRING(config, regress.prometheus_token_file), NULL,            \
     "A bearer token for that server.", "FILE"},                                                   \
    {"prometheus-tenants", FLAG_STRING(config, regress.prometheus_tenants), NULL,                  \
     "With --multitenancy, what keeps tenants apart there: `header` for X-Scope-OrgID, or else "   \
     "the name of a label.", "HOW"},                                                               \
    {"request-counter", FLAG_STRING(config, regress.request_counter), NULL,                        \
     "Each service's counter, such as 'http_requests_total{job=\"$service\"}'. $version stands "   \
     "for the version.", "SELECTOR"}
/* clang-format on */

struct regress {
    struct frontend *frontend;
    const struct regress_config *config;
    struct arena arena;
    struct text_list version_labels;
    struct text_list instance_labels;
    double min_increase;

    struct outbound *outbound; /* NULL unless a URL is configured. */
    struct chore *pass;        /* These two are NULL when switched off. */
    struct chore *webhook;
};

/* Checks the flags and sets frontend->regress, also when it fails. */
bool regress_start(struct frontend *frontend, const struct regress_config *config, struct err *err)
    MUST_USE;

/* Both take NULL. Freeing waits for a delivery that is under way, and needs the metastore. */
void regress_drain(struct regress *self);
void regress_free(struct regress *self);
