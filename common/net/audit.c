/* The log of administrative calls. Reading /metrics or a page is not one. */
#include "common/net/guard.h"

#include "common/base/log.h"
#include "common/net/exchange.h"
#include "common/net/message.h"

#define MAX_ARGUMENT_BYTES KIB

static bool is_audited(const struct request *request)
{
    return request->route && request->route->access == ACCESS_ADMIN &&
           strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0;
}

static void audit(const struct exchange *exchange, enum log_level level, const char *verb,
                  const char *detail)
{
    static const char *const nouns[] = {[CALLER_ANYBODY] = "an unnamed caller",
                                        [CALLER_CERTIFICATE] = "the certificate ",
                                        [CALLER_TOKEN] = "the token ",
                                        [CALLER_PROXY_USER] = "the user "};
    const struct request *request = &exchange->request;
    const struct caller *caller = &exchange->caller;
    log_write(level, "audit", "%s%s from %s %s %s%s%s: %s", nouns[caller->kind],
              caller->name ? caller->name : "", request->peer, verb, request->route->path,
              request->tenant ? " for " : "", request->tenant ? request->tenant : "", detail);
}

void audit_start(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    if (!is_audited(request))
        return;
    SCOPED_ARENA struct arena scratch = arena_with_limit(MIB);
    const char *arguments = NULL;
    struct bytes json;
    struct err ignored;
    if (request->message &&
        protobuf_c_message_get_packed_size(request->message) <= MAX_ARGUMENT_BYTES &&
        message_to_json(&scratch, request->message, &json, &ignored))
        arguments = arena_string(&scratch, bytes_trim(json));
    exchange->audited = true;
    audit(exchange, LOG_LEVEL_INFO, "began", arguments ? arguments : "arguments not shown");
}

void audit_end(const struct exchange *exchange)
{
    const struct err *failure = &exchange->answer.failure;
    if (exchange->audited)
        audit(exchange, LOG_LEVEL_INFO, "finished",
              failure->code ? err_code_name(failure->code) : "ok");
    else if (failure->code == ERR_DENIED && exchange->caller.name && is_audited(&exchange->request))
        audit(exchange, LOG_LEVEL_WARN, "was refused", failure->message);
}
