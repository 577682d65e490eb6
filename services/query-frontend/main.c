#include "services/query-frontend/query_frontend.h"

int main(int argc, char **argv)
{
    return service_main(&query_frontend_service, argc, argv);
}
