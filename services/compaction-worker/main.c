#include "services/compaction-worker/compaction_worker.h"

int main(int argc, char **argv)
{
    return service_main(&compaction_worker_service, argc, argv);
}
