#include "services/query-backend/query_backend.h"

int main(int argc, char **argv)
{
    return service_main(&query_backend_service, argc, argv);
}
