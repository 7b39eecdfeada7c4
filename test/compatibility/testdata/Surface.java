import java.lang.annotation.Annotation;
import java.lang.reflect.Method;
import javax.ws.rs.HttpMethod;
import javax.ws.rs.Path;

/** Prints the methods of an RPC protocol, or the verbs and paths of a REST service, for each class in the arguments. */
public final class Surface {
  public static void main(String[] classes) throws ClassNotFoundException {
    for (String name : classes) {
      Class<?> type = Class.forName(name);
      for (Method method : type.getMethods()) {
        if (type.isInterface() && method.getParameterCount() == 2) {
          System.out.println(name + " " + method.getName());
        }
        for (Annotation annotation : method.getAnnotations()) {
          HttpMethod verb = annotation.annotationType().getAnnotation(HttpMethod.class);
          Path path = method.getAnnotation(Path.class);
          if (verb != null) {
            String whole = type.getAnnotation(Path.class).value() + (path == null ? "" : "/" + path.value());
            System.out.println(name + " " + whole.replace("//", "/").replaceAll("\\s*:[^}]*", "") + " " + verb.value());
          }
        }
      }
    }
  }
}
