import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Runs one job, and keeps its UI up until the file named first exists. */
public final class Linger {
  public static void main(String[] args) throws InterruptedException {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      int letters = spark.parallelize(List.of("ball", "of", "yarn", "spins"), 2).map(String::length).reduce(Integer::sum);
      System.out.println("the letters number " + letters);
      while (!Files.exists(Path.of(args[0]))) {
        Thread.sleep(50);
      }
    }
  }
}
