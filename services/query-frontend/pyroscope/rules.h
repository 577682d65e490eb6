/* rules.h: a tenant's recording rules: those of the overrides file, and those that were stored
 * through settings.v1.RecordingRulesService. recorded.h turns them into metrics. */
#pragma once

#include "proto/settings/v1/recording_rules.pb-c.h"
#include "services/query-frontend/pyroscope/call.h"

#define RULE_ID_LABEL "profiles_rule_id"
#define RULE_OVERFLOW_LABEL "profiles_overflow"

typedef VEC(Settings__V1__RecordingRule *) rule_list;

/* Those in force, each ID once, in the call's arena. One from the file may be unsound. */
bool rules_load(struct call *call, rule_list *out, struct err *err) MUST_USE;

/* Fails with ERR_INVALID on an unsound rule. Otherwise sets its type, and gives all its matchers.
 */
bool rule_compile(struct arena *arena, Settings__V1__RecordingRule *rule, struct selector *out,
                  struct err *err) MUST_USE;

bool rules_get(struct call *call, const Settings__V1__GetRecordingRuleRequest *request,
               struct buffer *out, struct err *err) MUST_USE;
bool rules_list(struct call *call, const Settings__V1__ListRecordingRulesRequest *request,
                struct buffer *out, struct err *err) MUST_USE;
bool rules_upsert(struct call *call, const Settings__V1__UpsertRecordingRuleRequest *request,
                  struct buffer *out, struct err *err) MUST_USE;
bool rules_delete(struct call *call, const Settings__V1__DeleteRecordingRuleRequest *request,
                  struct buffer *out, struct err *err) MUST_USE;
