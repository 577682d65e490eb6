import io.pyroscope.labels.v2.LabelsSet;
import io.pyroscope.labels.v2.Pyroscope;

/** An ordinary Java program. The Pyroscope agent takes its settings from the environment. */
public class Main {
    static long sink;
    static byte[] garbage;

    static void hotFunction() {
        for (long i = 0; i < 30_000_000; i++) {
            sink = sink * 31 + i;
        }
    }

    static void allocate() {
        garbage = new byte[4 << 20];
    }

    public static void main(String[] arguments) throws InterruptedException {
        long end = System.currentTimeMillis() + 600_000;
        while (System.currentTimeMillis() < end) {
            Pyroscope.LabelsWrapper.run(new LabelsSet("route", "checkout"), Main::hotFunction);
            allocate();
            Thread.sleep(50);
        }
    }
}
