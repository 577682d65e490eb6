#include "services/segment-writer/segment_writer.h"

int main(int argc, char **argv)
{
    return service_main(&segment_writer_service, argc, argv);
}
