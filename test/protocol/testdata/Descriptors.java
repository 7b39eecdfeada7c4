import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;

/** Prints the protobuf descriptors of the generated classes named in the arguments. */
public class Descriptors {
  public static void main(String[] classes) throws Exception {
    FileDescriptorSet.Builder set = FileDescriptorSet.newBuilder();
    for (String name : classes) {
      Object file = Class.forName("org.apache.hadoop." + name).getMethod("getDescriptor").invoke(null);
      set.addFile(((FileDescriptor) file).toProto());
    }
    set.build().writeTo(System.out);
    System.out.flush();
  }
}
