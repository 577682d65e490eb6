import java.util.function.LongUnaryOperator;

/** Cases loads copies of this, each with a number of its own. */
public final class Plugin00000 implements LongUnaryOperator {
    public long applyAsLong(long x) {
        for (int i = 0; i < 20000; i++) {
            x = x * 6364136223846793005L + (x >>> 29);
        }
        return x;
    }
}
