#include "common/collect/kube_access.h"

#include <stdio.h>
#include <stdlib.h>

#include "common/base/file.h"
#include "common/net/text.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount/"
#define FILE_MAX_BYTES (4 * MIB)

bool kube_access_in_cluster(struct arena *arena, struct kube_access *out, struct err *err)
{
    const char *host = getenv("KUBERNETES_SERVICE_HOST");
    const char *port = getenv("KUBERNETES_SERVICE_PORT");
    if (!host || !port || !*host)
        return err_set(err, ERR_PRECONDITION,
                       "this is not a pod, as KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT "
                       "are not set; give api_server or kubeconfig_file");
    *out = (struct kube_access){
        arena_printf(arena, strchr(host, ':') ? "https://[%s]:%s" : "https://%s:%s", host, port),
        {.credentials.path = ACCOUNT "token", .tls.ca.path = ACCOUNT "ca.crt"},
    };
    if (!secret_read(arena, (struct secret){.path = ACCOUNT "namespace"}, &out->own_namespace, err))
        out->own_namespace = NULL;
    return out->server || arena_error(arena, err);
}

/* The `kind` member of the element of `kind`s that has this name. */
static const struct yaml *find_named(const struct yaml *root, const char *kind, const char *name)
{
    char plural[16];
    snprintf(plural, sizeof plural, "%ss", kind);
    const struct yaml *list = yaml_find(root, plural);
    YAML_EACH(item, list) {
        const struct yaml *own = yaml_find(item, "name");
        if (own && name && bytes_equal(own->text, bytes_of(name)))
            return yaml_find(item, kind);
    }
    return NULL;
}

/* `key` names a file, and `key`-data has its content in base64. */
static bool load_pem(struct arena *arena, const struct yaml *map, const char *key,
                     const char *folder, struct secret *out, struct err *err)
{
    char data_key[64];
    snprintf(data_key, sizeof data_key, "%s-data", key);
    const struct yaml *data = yaml_find(map, data_key);
    if (!data || !data->text.size)
        return settings_path(arena, yaml_find(map, key), folder, &out->path, err);
    struct buffer pem = {arena};
    if (!base64_decode(&pem, data->text))
        return yaml_fail(data, err, "this is not base64");
    buffer_byte(&pem, '\0');
    out->text = (const char *)pem.data;
    return !pem.failed || arena_error(arena, err);
}

static bool load_user(struct arena *arena, const struct yaml *user, const char *folder,
                      struct http_settings *out, struct err *err)
{
    YAML_EACH(member, user)
        if (member->count &&
            (strcmp(member->key, "exec") == 0 || strcmp(member->key, "auth-provider") == 0))
            return yaml_fail(member, err,
                             "credential plugins are not supported; use a token or a certificate");
    return settings_text(user, "token", &out->credentials.text, err) &&
           settings_path(arena, yaml_find(user, "tokenFile"), folder, &out->credentials.path,
                         err) &&
           settings_text(user, "username", &out->username.text, err) &&
           settings_text(user, "password", &out->password.text, err) &&
           load_pem(arena, user, "client-certificate", folder, &out->tls.cert, err) &&
           load_pem(arena, user, "client-key", folder, &out->tls.key, err);
}

static bool load_kubeconfig(struct arena *arena, const struct yaml *root, const char *folder,
                            struct kube_access *out, struct err *err)
{
    const char *names[3] = {0}; /* Of the context, its cluster and its user. */
    if (!settings_text(root, "current-context", &names[0], err))
        return false;
    const struct yaml *context = find_named(root, "context", names[0]);
    if (!context)
        return err_set(err, ERR_INVALID, "current-context names none of its contexts");
    if (!settings_text(context, "cluster", &names[1], err) ||
        !settings_text(context, "user", &names[2], err) ||
        !settings_text(context, "namespace", &out->own_namespace, err))
        return false;
    const struct yaml *cluster = find_named(root, "cluster", names[1]);
    const struct yaml *user = find_named(root, "user", names[2]);
    if (!cluster)
        return yaml_fail(context, err, "this names none of the clusters");
    struct tls_settings *tls = &out->http.tls;
    return settings_text(cluster, "server", &out->server, err) &&
           http_url_check(out->server, err) &&
           settings_text(cluster, "proxy-url", &out->http.proxy_url, err) &&
           settings_text(cluster, "tls-server-name", &tls->server_name, err) &&
           yaml_bool(yaml_find(cluster, "insecure-skip-tls-verify"), &tls->skip_verify, err) &&
           load_pem(arena, cluster, "certificate-authority", folder, &tls->ca, err) &&
           (!user || load_user(arena, user, folder, &out->http, err));
}

bool kube_access_from_file(struct arena *arena, const char *path, struct kube_access *out,
                           struct err *err)
{
    const char *slash = strrchr(path, '/');
    const char *folder = slash ? arena_printf(arena, "%.*s", (int)(slash - path), path) : ".";
    if (!folder)
        return arena_error(arena, err);
    struct bytes text;
    struct yaml root;
    *out = (struct kube_access){.server = ""};
    return (file_read(arena, path, FILE_MAX_BYTES, &text, err) &&
            yaml_tree_parse(arena, text, &root, err) &&
            load_kubeconfig(arena, &root, folder, out, err)) ||
           err_wrap(err, "%s", path);
}
