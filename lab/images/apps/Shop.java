import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.concurrent.locks.LockSupport;

/** Serves HTTP on 8080, while a named thread gives a thread dump something to show. */
public class Shop {
    static void awaitOrders() {
        while (true) {
            LockSupport.park();
        }
    }

    public static void main(String[] arguments) throws Exception {
        new Thread(Shop::awaitOrders, "order-worker").start();
        HttpServer server = HttpServer.create(new InetSocketAddress(8080), 0);
        server.createContext("/", exchange -> {
            exchange.sendResponseHeaders(204, -1);
            exchange.close();
        });
        server.start();
    }
}
