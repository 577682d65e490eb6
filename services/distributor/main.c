#include "services/distributor/distributor.h"

int main(int argc, char **argv)
{
    return service_main(&distributor_service, argc, argv);
}
