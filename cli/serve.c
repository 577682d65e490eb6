/* `flarestack serve`: all six services in one process, and the scraper if it has work. */
#include "cli/command.h"
#include "common/service/service.h"
#include "scraper/scraper.h"
#include "services/compaction-worker/compaction_worker.h"
#include "services/distributor/distributor.h"
#include "services/metastore/metastore.h"
#include "services/query-backend/query_backend.h"
#include "services/query-frontend/query_frontend.h"
#include "services/segment-writer/segment_writer.h"

#define SUMMARY "Run all of Flarestack in one process."

/* Each comes after the services that it calls. */
static const struct service_share shares[] = {
    {&metastore_service, 5},      {&segment_writer_service, 10}, {&compaction_worker_service, 25},
    {&query_backend_service, 25}, {&query_frontend_service, 15}, {&distributor_service, 25},
    {&scraper_service, 25},
};

static int serve_main(int argc, char **argv)
{
    static const struct flag_program program = {
        .name = "flarestack serve",
        .summary = SUMMARY,
        .examples =
            "flarestack serve\n"
            "flarestack serve --scrape shop=http://localhost:6060\n"
            "flarestack serve --listen :4040 --data-dir /var/lib/flarestack --retention 30d\n"
            "flarestack serve --bucket 's3://profiles?endpoint=http://minio:9000'",
    };
    return service_run_together(&program, shares, COUNT_OF(shares), argc, argv);
}

const struct command serve_command = {.name = "serve", .summary = SUMMARY, .main = serve_main};
