// The same as split.c, through virtual calls, templates and std::thread.
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>
#include <vector>

#include "tests/agent/work.h"

namespace shop
{

constexpr uint64_t rounds = 37000;

template <int Times> KEPT void burn()
{
    spin(Times * rounds);
}

struct Task {
    virtual ~Task() = default;
    virtual void run() const = 0;
};

struct Heavy : Task {
    KEPT void run() const override
    {
        burn<3>();
        NO_TAIL_CALL();
    }
};

struct Light : Task {
    KEPT void run() const override
    {
        burn<1>();
        NO_TAIL_CALL();
    }
};

KEPT void work(double seconds)
{
    std::vector<std::unique_ptr<Task>> tasks;
    tasks.push_back(std::make_unique<Heavy>());
    tasks.push_back(std::make_unique<Light>());
    long count = 0;
    for (; cpu_seconds() < seconds; count++)
        for (const auto &task : tasks)
            task->run();
    std::printf("%ld\n", count);
}

} // namespace shop

int main(int argc, char **argv)
{
    double seconds = argc > 1 ? std::atof(argv[1]) : 1;
    std::thread other(shop::work, seconds);
    shop::work(seconds);
    other.join();
}
