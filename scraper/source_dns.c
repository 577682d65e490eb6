/* dns_sd_configs, through the servers and the search list of /etc/resolv.conf. */
#include <arpa/inet.h>
#include <inttypes.h>
#include <netdb.h>
#include <resolv.h>

#include "scraper/endpoint.h"
#include "scraper/poller.h"

#define RETRY_SECONDS 2

static const struct record_type {
    const char *name;
    ns_type type;
    size_t host_at; /* Where a record's data has the host's name. */
    const char *host_label;
} record_types[] = {
    {"SRV", ns_t_srv, 6, "__meta_dns_srv_record_target"},
    {"A", ns_t_a},
    {"AAAA", ns_t_aaaa},
    {"MX", ns_t_mx, 2, "__meta_dns_mx_record_target"},
    {"NS", ns_t_ns, 0, "__meta_dns_ns_record_target"},
};

struct dns_settings {
    const struct yaml *names;
    const struct record_type *type;
    int64_t port;
    int64_t refresh_ns;
};

static bool dns_load(struct arena *arena, const struct yaml *item, const char *folder,
                     const void **out, struct err *err)
{
    struct dns_settings *settings = ARENA_NEW(arena, struct dns_settings);
    if (!settings)
        return arena_error(arena, err);
    *out = settings;
    *settings = (struct dns_settings){yaml_find(item, "names"), .refresh_ns = 30 * NS_PER_SECOND};
    const char *type = "SRV";
    if (!yaml_expect_keys(item, YAML_KEYS("names", "type", "port", "refresh_interval"), err) ||
        !settings_expect_texts(settings->names, err) || !settings_text(item, "type", &type, err) ||
        !yaml_int(yaml_find(item, "port"), &settings->port, err) ||
        !source_load_interval(item, &settings->refresh_ns, err))
        return false;
    for (size_t i = 0; i < COUNT_OF(record_types); i++)
        if (strcasecmp(type, record_types[i].name) == 0)
            settings->type = &record_types[i];
    if (!settings->type)
        return yaml_fail(yaml_find(item, "type"), err, "expected SRV, A, AAAA, MX or NS");
    if (settings->type->type != ns_t_srv && (!settings->port || settings->port > UINT16_MAX))
        return yaml_fail(item, err, "%s records need a port from 1 to 65535", type);
    return (settings->names && settings->names->count) || yaml_fail(item, err, "names is required");
}

static bool read_host(const struct record_type *type, const ns_msg *message, const ns_rr *record,
                      char host[NS_MAXDNAME])
{
    if (type->host_label)
        return record->rdlength > type->host_at &&
               dn_expand(ns_msg_base(*message), ns_msg_end(*message), record->rdata + type->host_at,
                         host, NS_MAXDNAME) > 0 &&
               *host;
    bool v4 = type->type == ns_t_a;
    return record->rdlength == (v4 ? NS_INADDRSZ : NS_IN6ADDRSZ) &&
           inet_ntop(v4 ? AF_INET : AF_INET6, record->rdata, host, NS_MAXDNAME);
}

static bool add_record(struct arena *arena, const struct dns_settings *settings, struct bytes name,
                       const ns_msg *message, const ns_rr *record, members *out)
{
    const struct record_type *type = settings->type;
    char host[NS_MAXDNAME];
    if (record->type != type->type || !read_host(type, message, record, host))
        return true;
    bool is_srv = type->type == ns_t_srv;
    const char *port = arena_printf(
        arena, "%" PRId64, is_srv ? record->rdata[4] << 8 | record->rdata[5] : settings->port);
    const char *address =
        port ? arena_printf(arena, type->type == ns_t_aaaa ? "[%s]:%s" : "%s:%s", host, port)
             : NULL;
    const char *rooted = arena_printf(arena, "%s.", host);
    struct label *items = ARENA_ARRAY(arena, struct label, 4);
    if (!address || !rooted || !items)
        return false;
    items[0] = (struct label){LABEL_ADDRESS, bytes_of(address)};
    items[1] = (struct label){BYTES("__meta_dns_name"), name};
    items[2] = (struct label){BYTES("__meta_dns_srv_record_port"), bytes_of(is_srv ? port : "")};
    items[3] = (struct label){bytes_of(type->host_label), bytes_of(rooted)};
    return VEC_PUSH(arena, out, labels_normalize(items, type->host_label ? 4 : 3));
}

static bool look_up(res_state resolver, const struct dns_settings *settings, struct bytes name,
                    struct arena *arena, members *out, struct err *err)
{
    SCOPED_ARENA struct arena scratch = arena_child(arena);
    uint8_t *answer = arena_alloc(&scratch, NS_MAXMSG);
    if (!answer)
        return arena_error(arena, err);
    int size = res_nsearch(resolver, (const char *)name.data, ns_c_in, (int)settings->type->type,
                           answer, NS_MAXMSG);
    if (size < 0)
        return resolver->res_h_errno == HOST_NOT_FOUND || resolver->res_h_errno == NO_DATA ||
               err_set(err, ERR_UNAVAILABLE, "no DNS server gives an answer");
    ns_msg message;
    if (ns_initparse(answer, MIN(size, NS_MAXMSG), &message) != 0)
        return err_set(err, ERR_INVALID, "the DNS answer is malformed");
    for (int i = 0; i < ns_msg_count(message, ns_s_an); i++) {
        ns_rr record;
        if (ns_parserr(&message, ns_s_an, i, &record) != 0)
            return err_set(err, ERR_INVALID, "the DNS answer is malformed");
        if (!add_record(arena, settings, name, &message, &record, out))
            return arena_error(arena, err);
    }
    return true;
}

static bool dns_look(const void *data, struct survey *survey)
{
    const struct dns_settings *settings = data;
    struct __res_state resolver = {0};
    if (res_ninit(&resolver) != 0)
        return err_set(&survey->err, ERR_IO, "cannot read /etc/resolv.conf");
    resolver.retrans = MIN(resolver.retrans, RETRY_SECONDS);
    YAML_EACH(name, settings->names) {
        struct finding *finding = survey_add(survey, (const char *)name->text.data);
        if (!finding)
            break;
        finding->failed = !look_up(&resolver, settings, name->text, &survey->arena, &finding->found,
                                   &survey->err);
        if (finding->failed)
            err_prefix(&survey->err, "%.*s", BYTES_ARG(name->text));
    }
    res_nclose(&resolver);
    return survey->findings.count == settings->names->count;
}

static bool dns_start(struct source *source, struct err *err)
{
    const struct dns_settings *settings = source->settings;
    return poller_start(source, dns_look, settings->refresh_ns, err);
}

const struct source_kind source_dns = {"dns_sd_configs", dns_load, dns_start, poller_stop};
