import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStream;
import java.io.OutputStream;

/** Archives WARM_SECONDS SECONDS: packs and unpacks text with Commons Compress, from the class path. */
public final class Archives {
    static <T> T open(String name, Class<T> kind, T inner) throws Exception {
        Class<?> stream = Class.forName("org.apache.commons.compress.compressors." + name);
        return kind.cast(stream.getConstructor(kind).newInstance(inner));
    }

    static void roundTrip(String format, byte[] text) throws Exception {
        ByteArrayOutputStream packed = new ByteArrayOutputStream();
        try (OutputStream out = open(format + "OutputStream", OutputStream.class, packed)) {
            out.write(text);
        }
        InputStream from = new ByteArrayInputStream(packed.toByteArray());
        try (InputStream in = open(format + "InputStream", InputStream.class, from)) {
            for (byte[] space = new byte[8192]; in.read(space) > 0; ) {
                Work.sink = space[0];
            }
        }
    }

    static void convert(double seconds) throws Exception {
        byte[] text = Documents.orders();
        for (double end = Work.seconds() + seconds; Work.seconds() < end; ) {
            roundTrip("bzip2.BZip2Compressor", text);
            roundTrip("snappy.FramedSnappyCompressor", text);
        }
    }

    static void measured(double seconds) throws Exception {
        convert(seconds);
    }

    public static void main(String[] arguments) throws Exception {
        convert(Double.parseDouble(arguments[0]));
        measured(Double.parseDouble(arguments[1]));
    }
}
