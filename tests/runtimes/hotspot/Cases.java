import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongUnaryOperator;

/** Cases NAME SECONDS [LIBRARY], where the library is one that native.c was built into. */
public final class Cases {
    static native void callBack(double seconds);

    static native void burnNatively(double seconds);

    static native void claimVersion(int version);

    static native void awaitAndCallStub(double seconds);

    static void calledBack(double seconds) {
        burnNatively(seconds);
    }

    static void burn(double seconds) {
        double end = Work.seconds() + seconds;
        for (long x = 1; Work.seconds() < end; Work.sink = x) {
            x = Split.spin(x, 100000);
        }
    }

    static class Only {
        void act(double seconds) {
            leaf(seconds); // calls leaf
        }
    }

    static class Second extends Only {
        void act(double seconds) {}
    }

    static Only only = new Only();

    /** Loading the second class makes the code of outer(), which has inlined act(), invalid. */
    static void leaf(double seconds) {
        if (seconds > 0) {
            try {
                Class.forName("Cases$Second");
            } catch (ClassNotFoundException e) {
                throw new AssertionError(e);
            }
            burn(seconds);
        }
    }

    static void outer(double seconds) {
        only.act(seconds); // calls act
    }

    static void deoptimize(double seconds) {
        for (int i = 0; i < 50000; i++) {
            outer(0);
        }
        outer(seconds);
    }

    static final class Loader extends ClassLoader {
        Class<?> define(byte[] bytes) {
            return defineClass(null, bytes, 0, bytes.length);
        }
    }

    /* The plugin with the number n is run by the one of these that ends in n % 3. */
    static long via0(LongUnaryOperator plugin, long x) { return plugin.applyAsLong(x); }

    static long via1(LongUnaryOperator plugin, long x) { return plugin.applyAsLong(x); }

    static long via2(LongUnaryOperator plugin, long x) { return plugin.applyAsLong(x); }

    static void runPlugin(String template, int n) throws Exception {
        String text = template.replace("Plugin00000", "Plugin" + (100000 + n + "").substring(1));
        Class<?> loaded = new Loader().define(text.getBytes(StandardCharsets.ISO_8859_1));
        LongUnaryOperator plugin = (LongUnaryOperator) loaded.getConstructor().newInstance();
        double end = Work.seconds() + 0.012;
        for (long x = 1; Work.seconds() < end; Work.sink = x) {
            x = n % 3 == 0 ? via0(plugin, x) : n % 3 == 1 ? via1(plugin, x) : via2(plugin, x);
        }
    }

    static void unload(double seconds) throws Exception {
        byte[] bytes = Files.readAllBytes(Paths.get(Cases.class.getResource("Plugin00000.class").toURI()));
        double end = Work.seconds() + seconds;
        for (int n = 1; Work.seconds() < end; n++) {
            runPlugin(new String(bytes, StandardCharsets.ISO_8859_1), n);
            System.gc();
        }
    }

    static void collect(double seconds) {
        long[][] live = new long[200000][];
        for (int i = 0; i < live.length; i++) {
            live[i] = new long[2];
        }
        for (int i = 0; i < seconds * 40; i++) {
            System.gc();
        }
        Work.sink = live.length;
    }

    static long descend(int depth, double seconds) {
        if (depth == 0) {
            burn(seconds);
            return 0;
        }
        return descend(depth - 1, seconds) + 1;
    }

    static void parkAndSpin(int depth, int times) {
        if (depth > 0) {
            parkAndSpin(depth - 1, times);
            return;
        }
        for (int i = 0; i < times; i++) {
            LockSupport.parkNanos(1000);
            Work.sink = Split.spin(i, 1000000);
        }
    }

    static void virtual(double seconds) throws Exception {
        Runnable task = () -> parkAndSpin(100, (int) (seconds * 600));
        ((Thread) Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task)).join();
    }

    public static void main(String[] arguments) throws Exception {
        double seconds = Double.parseDouble(arguments[1]);
        if (arguments.length > 2) {
            System.load(arguments[2]);
        }
        if (arguments[0].equals("future")) {
            claimVersion(99);
        }
        if (arguments[0].equals("stub")) {
            awaitAndCallStub(seconds);
        } else {
            Work.await();
        }
        burn(0.05);
        switch (arguments[0]) {
            case "calls": Calls.run(seconds); break;
            case "stub":
            case "native": callBack(seconds); break;
            case "deoptimize": deoptimize(seconds); break;
            case "unload": unload(seconds); break;
            case "collect": collect(seconds); break;
            case "deep": descend(450, seconds); break;
            case "virtual": virtual(seconds); break;
            default: burn(seconds);
        }
    }
}
