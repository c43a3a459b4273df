import java.io.BufferedReader;
import java.io.File;
import java.io.InputStreamReader;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.io.FileUtils;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.kerby.kerberos.kerb.server.SimpleKdcServer;

/**
 * Real HDFS daemons in one JVM, set up by the core-site.xml and hdfs-site.xml on the class path.
 *
 * <p>Arguments: a working directory and, for a Kerberized HA cluster, a port for the KDC. Reads one command a
 * line, prints "done" after starting and after each command, and ends when its input does.
 */
public final class Cluster {
  private static final StateChangeRequestInfo FORCED =
      new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER_FORCED);

  private final List<NameNode> nameNodes = new ArrayList<>();
  private final File home;
  private Configuration conf;
  private DataNode dataNode;
  private int active;
  private Credentials credentials = new Credentials();

  private Cluster(File home) {
    this.home = home;
  }

  public static void main(String[] args) {
    try {
      Cluster cluster = new Cluster(new File(args[0]));
      if (args.length > 1) {
        cluster.startKdc(Integer.parseInt(args[1]));
      }
      cluster.startHdfs();
      BufferedReader commands = new BufferedReader(new InputStreamReader(System.in));
      System.out.println("done");
      for (String line; (line = commands.readLine()) != null; System.out.println("done")) {
        cluster.run(line);
      }
    } catch (Throwable error) {
      error.printStackTrace();
    }
    Runtime.getRuntime().halt(0);
  }

  private void run(String command) throws Exception {
    switch (command) {
      case "stop-datanode" -> dataNode.shutdown();
      case "start-datanode" -> startDataNode();
      case "fail-over" -> failOver();
      case "issue-token" -> issueToken();
      default -> throw new IllegalArgumentException(command);
    }
  }

  private void startKdc(int port) throws Exception {
    SimpleKdcServer kdc = new SimpleKdcServer();
    kdc.setWorkDir(home);
    kdc.setKdcRealm("EXAMPLE.COM");
    kdc.setKdcHost("127.0.0.1");
    kdc.setAllowUdp(false);
    kdc.setKdcTcpPort(port);
    kdc.init();
    kdc.start();
    kdc.createAndExportPrincipals(new File(home, "hdfs.keytab"), "hdfs/localhost", "HTTP/localhost");
    kdc.createPrincipal("trainer", "trainer-password");
    kdc.exportPrincipal("trainer@EXAMPLE.COM", new File(home, "trainer.keytab"));
    kdc.getKrbClient()
        .storeTicket(kdc.getKrbClient().requestTgt("trainer", "trainer-password"), new File(home, "ticket"));
  }

  private void startHdfs() throws Exception {
    DefaultMetricsSystem.setMiniClusterMode(true);
    conf = new HdfsConfiguration();
    if (conf.get("dfs.datanode.address").startsWith("0.0.0.0")) {
      throw new IllegalStateException("hdfs-site.xml was not read, and the defaults listen on every interface");
    }
    boolean highlyAvailable = conf.get("dfs.nameservices") != null;
    for (int i = 0; i < (highlyAvailable ? 2 : 1); i++) {
      Configuration own = new HdfsConfiguration();
      own.set("dfs.namenode.name.dir", new File(home, "name" + i).toURI().toString());
      if (highlyAvailable) {
        own.set("dfs.ha.namenode.id", "nn" + i);
      }
      if (i == 0) {
        NameNode.format(new Configuration(own));
        FileUtils.copyDirectory(new File(home, "name0"), new File(home, "name1"));
      }
      nameNodes.add(NameNode.createNameNode(new String[0], own));
    }
    if (highlyAvailable) {
      nameNodes.get(0).getRpcServer().transitionToActive(FORCED);
    }
    startDataNode();
    FileSystem fs = FileSystem.get(conf);
    FileSystem.mkdirs(fs, new Path("/logs"), new FsPermission((short) 0777));
    FileSystem.mkdirs(fs, new Path("/private"), new FsPermission((short) 0700));
  }

  private void startDataNode() throws Exception {
    dataNode = DataNode.createDataNode(new String[0], new HdfsConfiguration());
    while (!dataNode.isDatanodeFullyStarted()
        || nameNodes.stream().anyMatch(node -> node.getNamesystem().getCapacityRemaining() == 0)) {
      Thread.sleep(20);
    }
  }

  private void failOver() throws Exception {
    nameNodes.get(active).getRpcServer().transitionToStandby(FORCED);
    active = 1 - active;
    nameNodes.get(active).getRpcServer().transitionToActive(FORCED);
  }

  /** Cancels the trainer's delegation token, and writes a new one to a file, as YARN does for a container. */
  private void issueToken() throws Exception {
    PrivilegedExceptionAction<Object> exchange =
        () -> {
          for (Token<?> token : credentials.getAllTokens()) {
            token.cancel(conf);
          }
          credentials = new Credentials();
          return FileSystem.get(conf).addDelegationTokens("yarn", credentials);
        };
    UserGroupInformation.loginUserFromKeytabAndReturnUGI("trainer", new File(home, "trainer.keytab").getPath())
        .doAs(exchange);
    credentials.writeTokenStorageFile(new Path(new File(home, "tokens").toURI()), conf);
  }
}
