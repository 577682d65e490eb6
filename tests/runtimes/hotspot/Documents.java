import java.io.ByteArrayInputStream;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import javax.xml.parsers.DocumentBuilder;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.transform.Transformer;
import javax.xml.transform.TransformerFactory;
import javax.xml.transform.dom.DOMSource;
import javax.xml.transform.stream.StreamResult;

/** Documents SECONDS: reads and writes XML, with the JDK's Xerces and Xalan. */
public final class Documents {
    static byte[] orders() {
        StringBuilder text = new StringBuilder("<orders>");
        for (int i = 0; i < 300; i++) {
            text.append("<order id='").append(i * 7919).append("' state='sent &amp; paid'>")
                .append("<customer>Customer number ").append(i).append(" of the north</customer>");
            for (int item = 0; item < i % 5; item++) {
                text.append("<item sku='A-").append(item * i).append("'>A caf\u00e9 table</item>");
            }
            text.append("</order>\n");
        }
        return text.append("</orders>").toString().getBytes(StandardCharsets.UTF_8);
    }

    static void convert(double seconds) throws Exception {
        byte[] orders = orders();
        DocumentBuilder parser = DocumentBuilderFactory.newInstance().newDocumentBuilder();
        Transformer writer = TransformerFactory.newInstance().newTransformer();
        for (double end = Work.seconds() + seconds; Work.seconds() < end; ) {
            StringWriter out = new StringWriter();
            writer.transform(new DOMSource(parser.parse(new ByteArrayInputStream(orders))), new StreamResult(out));
            Work.sink = out.getBuffer().length();
        }
    }

    public static void main(String[] arguments) throws Exception {
        convert(Double.parseDouble(arguments[0]));
    }
}
