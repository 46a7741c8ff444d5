import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.net.InetSocketAddress;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.ipc.ProtobufRpcEngine2;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.SecurityUtil;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.security.token.TokenIdentifier;
import org.apache.hadoop.thirdparty.protobuf.Message;
import org.apache.hadoop.thirdparty.protobuf.TextFormat;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/**
 * Calls any RPC method with Hadoop's own client. Each line of input has the protocol, the address, the method and the
 * request as protobuf's text, between tabs. Each line of output has the reply, or the failure.
 *
 * <p>The arguments are none for the ticket's user, "proxy USER", "token TEXT", or "simple USER" for a bare name.
 */
public final class Caller {
  private Caller() {}

  public static void main(String[] login) throws IOException, ReflectiveOperationException {
    Configuration conf = new YarnConfiguration();
    String kind = login.length == 0 ? "ticket" : login[0];
    conf.setInt("ipc.client.connect.max.retries.on.sasl", 0);
    conf.set("hadoop.security.service.user.name.key", conf.get(YarnConfiguration.RM_PRINCIPAL));
    if (kind.equals("simple")) {
      conf.set("hadoop.security.authentication", "simple");
    }
    UserGroupInformation.setConfiguration(conf);
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = input.readLine(); line != null; line = input.readLine()) {
      String[] cells = line.split("\t", -1);
      InetSocketAddress address = NetUtils.createSocketAddr(cells[1]);
      UserGroupInformation user = switch (kind) {
        case "ticket" -> UserGroupInformation.getLoginUser();
        case "proxy" -> UserGroupInformation.createProxyUser(login[1], UserGroupInformation.getLoginUser());
        case "token" -> holderOf(login[1], address);
        default -> UserGroupInformation.createRemoteUser(login[1]);
      };
      Class<?> protocol = Class.forName(cells[0].replace(".ha.HAServiceProtocol", ".ha.protocolPB.HAServiceProtocolPB"));
      RPC.setProtocolEngine(conf, protocol, ProtobufRpcEngine2.class);
      Object server = RPC.getProxy(protocol, 1, address, user, conf, NetUtils.getDefaultSocketFactory(conf));
      System.out.println(call(server, protocol, cells[2], cells[3]).replace('\n', ' '));
      RPC.stopProxy(server);
    }
  }

  private static UserGroupInformation holderOf(String text, InetSocketAddress address) throws IOException {
    Token<TokenIdentifier> token = new Token<>();
    token.decodeFromUrlString(text);
    SecurityUtil.setTokenService(token, address);
    UserGroupInformation user = UserGroupInformation.createRemoteUser("anybody");
    user.addToken(token);
    return user;
  }

  private static String call(Object server, Class<?> protocol, String name, String request)
      throws IOException, ReflectiveOperationException {
    Method method = Arrays.stream(protocol.getMethods()).filter(it -> it.getName().equals(name)).findAny().orElseThrow();
    Message.Builder builder = (Message.Builder) method.getParameterTypes()[1].getMethod("newBuilder").invoke(null);
    TextFormat.merge(request, builder);
    try {
      return "ok " + TextFormat.shortDebugString((Message) method.invoke(server, null, builder.build()));
    } catch (InvocationTargetException failure) {
      return "failed " + failure.getCause();
    }
  }
}
