#include "services/metastore/metastore.h"

int main(int argc, char **argv)
{
    return service_main(&metastore_service, argc, argv);
}
