/* `flarestack symbols upload`: sends binaries or their debug files. */
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli/symbols/report.h"
#include "common/net/message.h"
#include "common/net/text.h"
#include "common/profile/package.h"
#include "common/symbols/address_table_build.h"

struct config {
    const char *binary;
    const char *supplement;
    bool extract;
    const char *output;
};

static const struct flag flags[] = {
    {"for", FLAG_STRING(struct config, binary), NULL,
     "The stripped binary that ran, if it has no GNU build ID to match FILE by.", "BINARY"},
    {"extract", FLAG_BOOL(struct config, extract), NULL,
     "Read the symbols here, and send only those: for a file that is too large for the server."},
    {"supplement", FLAG_STRING(struct config, supplement), NULL,
     "The file of dwz that FILE shares its debug information with. It implies --extract.", "FILE"},
    REPORT_FLAG(struct config),
};

struct input {
    int fd;
    struct elf_file elf;
    struct build_ids ids;
    void *mapping;
};

static void input_close(struct input *input)
{
    if (input->mapping)
        munmap(input->mapping, input->elf.size_bytes);
    if (input->fd >= 0)
        close(input->fd);
}
#define SCOPED_INPUT __attribute__((cleanup(input_close)))

static bool input_open(struct arena *arena, const char *path, struct input *input, struct err *err)
{
    if ((input->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0)
        return err_set(err, ERR_IO, "%s", strerror(errno));
    return elf_open(arena, input->fd, &input->elf, err) &&
           build_ids_read(&input->elf, &input->ids, err);
}

static bool input_map(struct input *input, struct bytes *out, struct err *err)
{
    void *mapping = mmap(NULL, input->elf.size_bytes, PROT_READ, MAP_PRIVATE, input->fd, 0);
    if (mapping == MAP_FAILED)
        return err_set(err, ERR_IO, "%s", strerror(errno));
    input->mapping = mapping;
    *out = (struct bytes){mapping, input->elf.size_bytes};
    return true;
}

static void put_param(struct buffer *target, char lead, const char *name, struct bytes value)
{
    buffer_printf(target, "%c%s=", lead, name);
    url_put_escaped(target, value);
}

/* Frames carry the IDs of the binary that ran. */
static bool put_ids(struct arena *arena, const char *path, const struct input *file,
                    struct buffer *target, struct err *err)
{
    SCOPED_INPUT struct input binary = {-1};
    const struct build_ids *ids = &binary.ids;
    if (!input_open(arena, path, &binary, err))
        return err_wrap(err, "--for %s", path);
    if (*ids->gnu && *file->ids.gnu && strcmp(ids->gnu, file->ids.gnu) != 0)
        return err_set(err, ERR_INVALID, "its build ID is %s, and that of %s is %s", file->ids.gnu,
                       path, ids->gnu);
    put_param(target, '&', "build_id", bytes_of(*ids->gnu ? ids->gnu : ids->htlhash));
    put_param(target, '&', "go_build_id", bytes_of(ids->go));
    put_param(target, '&', "otel_file_id", bytes_of(ids->htlhash));
    return true;
}

static bool extract(struct arena *arena, const struct config *config, const struct input *file,
                    struct bytes *table, struct err *err)
{
    SCOPED_INPUT struct input shared = {-1};
    if (config->supplement && !input_open(arena, config->supplement, &shared, err))
        return err_wrap(err, "--supplement %s", config->supplement);
    struct address_table_input input = {&file->elf, NULL, config->supplement ? &shared.elf : NULL};
    return address_table_build(arena, &input, table, err);
}

static bool send_one(struct invocation *invocation, const char *path, struct report *report,
                     struct err *err)
{
    const struct config *config = invocation->config;
    SCOPED_ARENA struct arena arena = arena_with_limit(SIZE_MAX);
    SCOPED_INPUT struct input file = {-1};
    struct buffer target = {&arena};
    struct client_request request = {"POST", .content_type = "application/octet-stream"};
    buffer_text(&target, "/api/v1/symbols");
    put_param(&target, '?', "name", path_base(bytes_of(config->binary ? config->binary : path)));
    if (!input_open(&arena, path, &file, err) ||
        (config->binary && !put_ids(&arena, config->binary, &file, &target, err)) ||
        !(config->extract || config->supplement ? extract(&arena, config, &file, &request.body, err)
                                                : input_map(&file, &request.body, err)))
        return false;
    buffer_byte(&target, '\0');
    struct bytes text, reply;
    if (!buffer_finish(&target, &text, err))
        return false;
    request.target = (const char *)text.data;

    struct progress progress;
    progress_begin(&progress, "uploading");
    bool sent = client_send(invocation->client, &arena, &request, &reply, err);
    progress_end(&progress);
    if (!sent)
        return false;
    const Api__UploadSymbolsResponse *response =
        message_from_json(&arena, &api__upload_symbols_response__descriptor, reply, err);
    if (!response || !response->symbols)
        return err_set(err, ERR_INVALID, "the answer is not Flarestack's; check --url");
    const char *note = NULL;
    if (response->kept_earlier)
        note = "an earlier upload has more detail, and stays";
    else if (strcmp(response->symbols->detail, "exports") == 0 && !*response->symbols->note)
        note = "the file is stripped; send its debug file for more";
    else if (!*file.ids.gnu && !*file.ids.go && !config->binary)
        note = "no build ID: if a stripped copy ran, name it with --for";
    report_add(report, response->symbols, note);
    return true;
}

/* One bad file does not keep the others from being sent. */
static bool run(struct invocation *invocation, struct err *err)
{
    const struct config *config = invocation->config;
    struct flag_list paths = invocation->arguments;
    struct report report = report_begin(invocation->arena, config->output);
    if (paths.count > 1 && config->binary)
        return err_set(err, ERR_INVALID, "--for goes with one FILE");
    for (size_t i = 0; i < paths.count; i++) {
        if (send_one(invocation, paths.items[i], &report, err))
            continue;
        err_prefix(err, "%s", paths.items[i]);
        if (paths.count == 1)
            return false;
        flags_print_error("flarestack symbols upload", err->message);
    }
    return report_end(&report, err) &&
           (report.count == paths.count ||
            err_set(err, ERR_INVALID, "%zu of %zu files were not stored",
                    paths.count - report.count, paths.count));
}

const struct command symbols_upload_command = {
    .name = "symbols upload",
    .arguments = "FILE...",
    .min_arguments = 1,
    .summary = "Send unstripped binaries or debug files, to name their frames, past ones too.",
    .examples = "flarestack symbols upload build/shop build/libcart.so.debug\n"
                "flarestack symbols upload --extract huge.debug",
    .flags = flags,
    .flag_count = COUNT_OF(flags),
    .config_size = sizeof(struct config),
    .uses_client = true,
    .run = run,
};
