import java.util.List;
import org.apache.hadoop.ipc.ProtocolInfo;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.Descriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.EnumDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.EnumValueDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FieldDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.MethodDescriptor;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.ServiceDescriptor;

/** Prints the messages and methods in Hadoop's jars as tab-separated rows. The arguments name the protocols. */
public final class Descriptors {
  private static final List<String> FILES = List.of(
      "ha.proto.HAServiceProtocolProtos",
      "ipc.protobuf.IpcConnectionContextProtos",
      "ipc.protobuf.ProtobufRpcEngine2Protos",
      "ipc.protobuf.RpcHeaderProtos",
      "security.proto.SecurityProtos",
      "yarn.proto.YarnProtos",
      "yarn.proto.YarnSecurityTokenProtos",
      "yarn.proto.YarnServerCommonProtos",
      "yarn.proto.YarnServerCommonServiceProtos",
      "yarn.proto.YarnServerResourceManagerRecoveryProtos",
      "yarn.proto.YarnServerResourceManagerServiceProtos",
      "yarn.proto.YarnServiceProtos");

  private Descriptors() {}

  public static void main(String[] protocols) throws ReflectiveOperationException {
    for (String name : FILES) {
      FileDescriptor file = (FileDescriptor) descriptorOf(Class.forName("org.apache.hadoop." + name));
      file.getMessageTypes().forEach(Descriptors::printMessage);
      file.getEnumTypes().forEach(Descriptors::printEnum);
    }
    for (String protocol : protocols) {
      // These two protocols go by the names of their plain interfaces.
      Class<?> type = Class.forName(protocol.replace(".ha.HAServiceProtocol", ".ha.protocolPB.HAServiceProtocolPB")
          .replace(".protocol.ClientProtocol", ".protocolPB.ClientNamenodeProtocolPB"));
      String onTheWire = type.getAnnotation(ProtocolInfo.class).protocolName();
      ServiceDescriptor service = (ServiceDescriptor) descriptorOf(type.getInterfaces()[0].getEnclosingClass());
      for (MethodDescriptor method : service.getMethods()) {
        row("method", onTheWire, method.getName(), method.getInputType().getName(), method.getOutputType().getName());
      }
    }
  }

  private static Object descriptorOf(Class<?> generated) throws ReflectiveOperationException {
    return generated.getMethod("getDescriptor").invoke(null);
  }

  private static void printMessage(Descriptor message) {
    for (FieldDescriptor field : message.getFields()) {
      String label = field.isRepeated() ? "repeated" : field.isRequired() ? "required" : "optional";
      String typeName = field.toProto().getTypeName().replaceAll(".*\\.", "");
      row("field", message.getName(), String.valueOf(field.getNumber()), field.getName(), label,
          field.getType().name(), typeName, field.toProto().getDefaultValue());
    }
    message.getNestedTypes().forEach(Descriptors::printMessage);
    message.getEnumTypes().forEach(Descriptors::printEnum);
  }

  private static void printEnum(EnumDescriptor choices) {
    for (EnumValueDescriptor value : choices.getValues()) {
      row("value", choices.getName(), String.valueOf(value.getNumber()), value.getName());
    }
  }

  private static void row(String... cells) {
    System.out.println(String.join("\t", cells));
  }
}
