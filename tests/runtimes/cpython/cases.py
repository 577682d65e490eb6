"""What the tests of CPython profile: cases.py CASE SECONDS. The seconds are of CPU time."""

import ast
import asyncio
import difflib
import os
import sys
import threading
import time
import zlib


def spin(rounds):
    total = 0
    for number in range(rounds):  # SPIN LOOP
        total += number * number  # SPIN BODY
    return total


def repeat(work):
    end = time.process_time() + SECONDS
    while time.process_time() < end:
        work()


def heavy(rounds=3000):
    spin(3 * rounds)  # HEAVY CALL


def light(rounds=3000):
    spin(rounds)


def both():
    rounds = 1500 + time.perf_counter_ns() % 2999  # One length could fall in step with the samples.
    heavy(rounds)
    light(rounds)


def split():
    repeat(both)


def rank(rounds):
    return spin(rounds)


def numbers():
    for _ in range(4):
        yield sorted([2000], key=rank)[0]


class Größe:
    def __init__(self):
        self.total = sum(numbers())


def 測定():
    return Größe()


def interleaved():
    """Native code calls Python at three depths."""
    repeat(測定)


def compress():
    """Long enough that the thread does not spend its time waiting to get the GIL back."""
    zlib.compress(SOURCE.encode() * 100, 9)


def threads():
    """Two take turns with the GIL, one works without it, and 300 newer ones wait."""
    workers = [threading.Thread(target=repeat, args=[work]) for work in [heavy, light, compress]]
    for worker in workers:
        worker.start()
    for _ in range(300):
        threading.Thread(target=threading.Event().wait, daemon=True).start()
    for worker in workers:
        worker.join()


async def inner_task():
    await asyncio.sleep(0)
    spin(20000)


async def outer_task():
    await inner_task()


def coroutines():
    repeat(lambda: asyncio.run(outer_task()))


def descend(depth):
    return descend(depth - 1) if depth else spin(20000)


def deep():
    repeat(lambda: descend(int(sys.argv[3])))


def forked():
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        split()


def churn():
    """Each pair of functions is freed, and the next takes its place in memory."""
    serial = 100000

    def once():
        nonlocal serial
        serial += 1
        kind = "ab"[serial % 2]
        source = f"def {kind}{serial}(): through_{kind}()\n{kind}{serial}()"
        names = {"through_a": through_a, "through_b": through_b}
        exec(compile(source, f"{kind}{serial}.py", "exec"), names)
        names.clear()

    repeat(once)
    # Those that live long enough must be named.
    global ROUNDS
    ROUNDS = 3000000
    repeat(once)


ROUNDS = 10000


def through_a():
    spin(ROUNDS)


def through_b():
    spin(ROUNDS)


def subinterpreter():
    from concurrent import interpreters

    code = f"import time\ndef within():\n while time.process_time() < {SECONDS}: sum(range(999))"
    interpreters.create().exec(code + "\nwithin()")


def library():
    """Compares and rewrites a module of the standard library, with the standard library."""
    with open(difflib.__file__, encoding="utf-8") as file:
        tree = ast.parse(file.read())
    lines = SOURCE.splitlines()[:60]
    edited = [line.replace("e", "E", 1) for line in lines]

    def once():
        ast.unparse(tree)
        list(difflib.ndiff(lines, edited))

    repeat(once)


def sleeper():
    spin(1000000)
    time.sleep(SECONDS)
    spin(1000000)


def hostile():
    """Its own frames lead in a circle, and then to nowhere."""
    import ctypes

    def damage(value):
        # PyFrameObject.f_frame, and that frame's `previous`, in 3.11.
        frame = ctypes.c_uint64.from_address(id(sys._getframe()) + 24).value
        previous = ctypes.c_uint64.from_address(frame + 48)
        saved = previous.value
        previous.value = value or frame
        total = 0
        for number in range(200000):
            total += number
        previous.value = saved

    assert sys.version_info[:2] == (3, 11)
    repeat(lambda: [damage(value) for value in [0, 8, id(sys)]])


def beside():
    """Loads a library once the agent has had time to see Python."""
    import ctypes

    split()
    ctypes.CDLL(sys.argv[3])
    split()


def main():
    globals()[sys.argv[1]]()


SECONDS = float(sys.argv[2])
with open(__file__, encoding="utf-8") as own:
    SOURCE = own.read()
main()
