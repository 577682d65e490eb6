import java.io.IOException;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Programs work for an amount of CPU time, so that a busy machine changes no count. */
final class Work {
    private static final ThreadMXBean THREADS = ManagementFactory.getThreadMXBean();

    static volatile long sink;

    static double seconds() {
        return THREADS.getCurrentThreadCpuTime() / 1e9;
    }

    /** With WAIT set, goes on only when standard input is closed. */
    static void await() throws IOException {
        if (System.getenv("WAIT") != null) {
            System.out.println("waiting");
            System.in.read();
        }
    }
}
