/** Split SECONDS: heavy() takes three times as long as light(). Both are small enough to inline. */
public final class Split {
    static int rounds = 1000;

    static long spin(long x, int count) {
        for (int i = 0; i < count; i++) {
            x = x * 6364136223846793005L + (x >>> 29); // in spin
        }
        return x;
    }

    static long heavy(long x) {
        return spin(x, 3 * rounds); // in heavy
    }

    static long light(long x) {
        return spin(x, rounds); // in light
    }

    static long both(long x) {
        x = heavy(x); // calls heavy
        return light(x); // calls light
    }

    static long batch(long x) {
        for (int i = 0; i < 97; i++) {
            x = both(x); // calls both
        }
        return x;
    }

    public static void main(String[] arguments) throws Exception {
        Work.await();
        double end = Work.seconds() + Double.parseDouble(arguments[0]);
        for (long x = 1; Work.seconds() < end; Work.sink = x) {
            x = batch(x); // calls batch
        }
    }
}
