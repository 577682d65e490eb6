#include "scraper/scraper.h"

int main(int argc, char **argv)
{
    return service_main(&scraper_service, argc, argv);
}
