/* `flarestack admin backup` and `restore`. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/admin.h"
#include "cli/backup_file.h"
#include "cli/input.h"
#include "common/base/file.h"
#include "common/base/units.h"

/* A failure leaves the previous backup of that name as it was. */
static bool save(struct arena *arena, const char *path, struct bytes data, struct err *err)
{
    struct stat info;
    if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
        return err_set(err, ERR_INVALID, "%s is not a plain file; - is standard output", path);
    char *draft = arena_printf(arena, "%s.XXXXXX", path);
    if (!draft)
        return arena_error(arena, err);
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return err_set(err, ERR_IO, "%s: %s", path, strerror(errno));
    bool saved = (file_write_all(fd, data) && fsync(fd) == 0 && rename(draft, path) == 0) ||
                 err_set(err, ERR_IO, "%s: %s", path, strerror(errno));
    close(fd);
    if (!saved)
        unlink(draft);
    return saved;
}

static bool fetch(struct invocation *invocation, struct bytes *out, uint64_t *objects,
                  struct err *err)
{
    Ops__BackupRequest request = OPS__BACKUP_REQUEST__INIT;
    struct buffer file = {.arena = invocation->arena};
    for (bool done = false; !done;) {
        SCOPED_ARENA struct arena scratch = arena_child(invocation->arena);
        Ops__BackupResponse *part = admin_operate(invocation, &scratch, "Backup", &request,
                                                  &ops__backup_response__descriptor, err);
        if (!part)
            return false;
        if (!(request.token = arena_string(invocation->arena, bytes_of(part->token))))
            return arena_error(invocation->arena, err);
        backup_file_append(&file, part);
        *objects += part->objects;
        done = part->done;
    }
    return buffer_finish(&file, out, err);
}

static bool backup_run(struct invocation *invocation, struct err *err)
{
    const char *path = invocation->arguments.items[0];
    bool to_stdout = strcmp(path, "-") == 0;
    struct bytes file;
    uint64_t objects = 0;
    if (to_stdout && isatty(STDOUT_FILENO))
        return err_set(err, ERR_INVALID, "a backup is not text; name a file, or use a pipe");
    if (!fetch(invocation, &file, &objects, err))
        return false;
    if (to_stdout)
        return file_write_all(STDOUT_FILENO, file) ||
               err_set(err, ERR_IO, "cannot write the output: %s", strerror(errno));
    if (!save(invocation->arena, path, file, err))
        return false;
    printf("Saved the index of %s, in %s. The profiles themselves are in the bucket only.\n",
           COUNTED(objects, "object"), SIZE_TEXT(file.size));
    return true;
}

const struct command admin_backup_command = {
    .name = "admin backup",
    .arguments = "FILE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Save the metastore's index, while it runs. - is standard output.",
    .uses_client = true,
    .run = backup_run,
};

static const Ops__RestoreResponse *send_part(struct invocation *invocation, char *cluster_id,
                                             ProtobufCBinaryData part, struct err *err)
{
    Ops__RestoreRequest request = OPS__RESTORE_REQUEST__INIT;
    request.cluster_id = cluster_id;
    request.part = part;
    return admin_operate(invocation, invocation->arena, "Restore", &request,
                         &ops__restore_response__descriptor, err);
}

static bool restore_run(struct invocation *invocation, struct err *err)
{
    const char *path = invocation->arguments.items[0];
    struct bytes file;
    struct backup_parts parts;
    if (!input_read(invocation->arena, path, &file, err) ||
        !backup_file_parse(invocation->arena, file, &parts, err))
        return err_wrap(err, "%s", path);
    char *cluster_id = parts.items[0]->cluster_id;
    uint64_t objects = 0;
    /* An empty part frees what an interrupted restore has left. */
    if (!send_part(invocation, cluster_id, (ProtobufCBinaryData){0}, err))
        return false;
    VEC_EACH(part, &parts) {
        objects += (*part)->objects;
        if (!send_part(invocation, cluster_id, (*part)->part, err))
            return false;
    }
    if (!admin_rebuild(invocation, err))
        return false;
    const Ops__RestoreResponse *last =
        send_part(invocation, cluster_id, (ProtobufCBinaryData){0}, err);
    if (last && !admin_wants_json(invocation))
        printf("%" PRIu64 " of the backup's %s did not have to be read.\n",
               MIN(last->objects_used, objects), COUNTED(objects, "object"));
    return last != NULL;
}

const struct command admin_restore_command = {
    .name = "admin restore",
    .arguments = "FILE",
    .min_arguments = 1,
    .max_arguments = 1,
    .summary = "Replace the index with a backup, reconciled with the bucket. - is standard input.",
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = restore_run,
};
