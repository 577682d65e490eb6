#include "services/query-backend/query_backend.h"

int main(int argc, char **argv)
{
    extractor_become_if_asked(argc, argv);
    return service_main(&query_backend_service, argc, argv);
}
