<?xml version="1.0" encoding="UTF-8"?>
<!-- FIFO: one queue, served in order of submission. Every setting is in docs/scheduling.md. -->
<configuration>

  <!-- The scheduler. -->
  <property>
    <name>yarn.resourcemanager.scheduler.class</name>
    <value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler</value>
  </property>

  <!-- The host of all five ports (8030 to 8033, and 8088 for HTTP). Name this machine to let other
       machines in. The RPC ports trust the user name that a caller on another machine gives, so do
       that only on a network you trust. Writes over HTTP then need a token: see docs/security.md. -->
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>127.0.0.1</value>
  </property>

  <!-- A container's memory is rounded up to a multiple of the minimum. A request above the maximum
       is refused. -->
  <property>
    <name>yarn.scheduler.minimum-allocation-mb</name>
    <value>1024</value>
  </property>
  <property>
    <name>yarn.scheduler.maximum-allocation-mb</name>
    <value>16384</value>
  </property>
  <property>
    <name>yarn.scheduler.maximum-allocation-vcores</name>
    <value>8</value>
  </property>

  <!-- Who may submit: users, one space, then groups, as in "ann,bob analysts". * is everybody. The
       list counts only while ACLs are on. -->
  <property>
    <name>yarn.acl.enable</name>
    <value>false</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.acl_submit_applications</name>
    <value>*</value>
  </property>

</configuration>
