/**
 * Spends its time between frames: in prologues, epilogues, adapters and stubs. Each method's name
 * says who calls it: a_b() is called by a() alone, and those of one letter by round().
 */
final class Calls {
    interface Shape {
        int v_area(int x);
    }

    abstract static class Base implements Shape {
        abstract int v_side(int x);
    }

    static final class One extends Base {
        public int v_area(int x) { return x + 1; }
        int v_side(int x) { return x + 2; }
    }

    static final class Two extends Base {
        public int v_area(int x) { return x + 3; }
        int v_side(int x) { return x + 4; }
    }

    static final class Three extends Base {
        public int v_area(int x) { return x + 5; }
        int v_side(int x) { return x + 6; }
    }

    static final Base[] BASES = {new One(), new Two(), new Three()};
    static final Shape[] SHAPES = BASES.clone();
    static final byte[] BYTES = new byte[4096];
    static final RuntimeException THROWN = new RuntimeException();
    static Object kept;

    /** Through tables of virtual methods. */
    static int v(int x) {
        for (int i = 0; i < 9; i++) {
            x = BASES[i % 3].v_side(SHAPES[i % 3].v_area(x));
        }
        return x;
    }

    /** The test keeps the methods that end in "slow" from being compiled. */
    static int m(int x) { return m_slow(x, 1, 2, 3, 4, 5, 6, 7) + 1; }

    static int m_slow(int x, long a, long b, long c, long d, long e, long f, long g) {
        return m_slow_fast(x, a, b, c, d, e, f, g) + 1;
    }

    static int m_slow_fast(int x, long a, long b, long c, long d, long e, long f, long g) {
        return m_slow_fast_slow(x + (int) g) + 1;
    }

    static int m_slow_fast_slow(int x) { return x + 1; }

    static int c(int x) {
        System.arraycopy(BYTES, x & 1023, BYTES, 2048, 1024 + (x & 511));
        return x;
    }

    static int a(int x) {
        kept = new int[x & 63];
        return x;
    }

    static synchronized int s(int x) { return s_inner(x) + 1; }

    static int s_inner(int x) { return x ^ 5; }

    static int t(int x) {
        try {
            return t_thrower(x);
        } catch (RuntimeException e) {
            return x;
        }
    }

    static int t_thrower(int x) {
        if ((x & 15) == 0) {
            throw THROWN;
        }
        return x + 1;
    }

    static int n(int x) { return n_native(x) + 1; }

    static native int n_native(int x);

    static int round(int x) {
        return n(t(s(a(c(m(v(x))))))) * 31 + 7;
    }

    static void run(double seconds) {
        double end = Work.seconds() + seconds;
        for (int x = 1; Work.seconds() < end; Work.sink = x) {
            for (int i = 0; i < 2000; i++) {
                x = round(x + i);
            }
        }
    }
}
