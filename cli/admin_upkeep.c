/* `flarestack admin settle`, `verify` and `rebuild`: long work, asked for a step at a time. */
#include <inttypes.h>

#include "cli/admin.h"
#include "common/base/units.h"
#include "common/base/vec.h"

static bool settle_run(struct invocation *invocation, struct err *err)
{
    Admin__SettleRequest request = ADMIN__SETTLE_REQUEST__INIT;
    for (;;) {
        const Admin__SettleResponse *step =
            admin_call(invocation, invocation->arena, "Settle", &request,
                       &admin__settle_response__descriptor, err);
        if (!step)
            return false;
        if (step->done) {
            admin_print_problems(step->problems, step->n_problems);
            if (step->n_problems)
                return err_set(err, ERR_CORRUPT, "settled all but %s",
                               COUNTED(step->n_problems, "object"));
            puts("Settled.");
            return true;
        }
        admin_progress("Settling: %s and %s to compact, %s running, %s to delete",
                       COUNTED(step->segments, "segment"), COUNTED(step->days, "day"),
                       COUNTED(step->running_jobs, "job"),
                       COUNTED(step->objects_to_delete, "object"));
        request.token = step->token;
    }
}

const struct command admin_settle_command = {
    .name = "admin settle",
    .summary = "Do all pending compaction, retention and erasing now, and wait for it.",
    .uses_client = true,
    .run = settle_run,
};

static bool verify_all(struct invocation *invocation, Admin__VerifyResponse *total, struct err *err)
{
    Admin__VerifyRequest request = ADMIN__VERIFY_REQUEST__INIT;
    VEC(Admin__ObjectProblem *) problems = {0};
    while (!total->done) {
        const Admin__VerifyResponse *step =
            admin_call(invocation, invocation->arena, "Verify", &request,
                       &admin__verify_response__descriptor, err);
        if (!step)
            return false;
        for (size_t i = 0; i < step->n_problems; i++)
            if (!VEC_PUSH(invocation->arena, &problems, step->problems[i]))
                return arena_error(invocation->arena, err);
        total->done = step->done;
        total->objects += step->objects;
        total->bytes += step->bytes;
        total->unreferenced += step->unreferenced;
        total->total_objects = MAX(MAX(total->total_objects, step->total_objects), total->objects);
        request.token = step->token;
        admin_print_problems(step->problems, step->n_problems);
        if (total->objects < total->total_objects)
            admin_progress("Verifying: %" PRIu64 " of %s, %s", total->objects,
                           COUNTED(total->total_objects, "object"), SIZE_TEXT(total->bytes));
    }
    admin_progress_end();
    total->problems = problems.items;
    total->n_problems = problems.count;
    return true;
}

static bool verify_run(struct invocation *invocation, struct err *err)
{
    Admin__VerifyResponse total = ADMIN__VERIFY_RESPONSE__INIT;
    if (!verify_all(invocation, &total, err))
        return false;
    invocation->exit_status = total.n_problems > 0;
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, &total, err);
    printf("Verified %s, %s: %s.\n", COUNTED(total.objects, "object"), SIZE_TEXT(total.bytes),
           total.n_problems ? COUNTED(total.n_problems, "problem") : "no problems");
    if (total.unreferenced)
        printf("Not in use, and not checked: %s being written or waiting to be deleted.\n",
               COUNTED(total.unreferenced, "object"));
    return true;
}

const struct command admin_verify_command = {
    .name = "admin verify",
    .summary = "Read every object, and check it against itself and the index.",
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = verify_run,
};

static bool report_rebuild(struct invocation *invocation, Admin__RebuildResponse *last,
                           struct err *err)
{
    admin_print_problems(last->problems, last->n_problems);
    invocation->exit_status = last->damaged > 0;
    last->token = "";
    if (admin_wants_json(invocation))
        return admin_print_json(invocation->arena, last, err);
    printf("Rebuilt the index from %s; %" PRIu64 " had been replaced by compaction.\n",
           COUNTED(last->listed, "object"), last->replaced);
    if (last->damaged)
        printf("%s could not be read. Restore or remove each in the bucket, then rebuild again.\n",
               COUNTED(last->damaged, "object"));
    return true;
}

bool admin_rebuild(struct invocation *invocation, struct err *err)
{
    Admin__RebuildRequest request = ADMIN__REBUILD_REQUEST__INIT;
    for (;;) {
        Admin__RebuildResponse *step =
            admin_call(invocation, invocation->arena, "Rebuild", &request,
                       &admin__rebuild_response__descriptor, err);
        if (!step)
            return false;
        if (step->done)
            return report_rebuild(invocation, step, err);
        admin_progress("Rebuilding: %" PRIu64 " of %s read", step->read,
                       COUNTED(step->listed, "object"));
        request.token = step->token;
    }
}

const struct command admin_rebuild_command = {
    .name = "admin rebuild",
    .summary = "Make the metastore's index anew from the bucket. Pushes and queries wait.",
    .shared = &admin_output_flags,
    .uses_client = true,
    .run = admin_rebuild,
};
