<?xml version="1.0" encoding="UTF-8"?>
<!-- Fair: busy queues share the cluster by weight. The queues are in fair-scheduler.xml, and every
     setting is in docs/fair.md. -->
<configuration>

  <!-- The scheduler. -->
  <property>
    <name>yarn.resourcemanager.scheduler.class</name>
    <value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler</value>
  </property>

  <!-- The host of all five ports (8030 to 8033, and 8088 for HTTP). Name this machine to let other
       machines in. The RPC ports trust the user name that a caller on another machine gives, so do
       that only on a network you trust. Writes over HTTP then need a token: see docs/security.md. -->
  <property>
    <name>yarn.resourcemanager.hostname</name>
    <value>127.0.0.1</value>
  </property>

  <!-- A container's memory is rounded up to a multiple of the increment, 1024 MiB by default. A
       request above the maximum is refused. -->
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

  <!-- Let one heartbeat fill up to half of a node's free space. The default is one container a
       heartbeat. -->
  <property>
    <name>yarn.scheduler.fair.assignmultiple</name>
    <value>true</value>
  </property>

  <!-- Preemption for queues that stay below their share once the cluster is over 80% full. The
       timeouts in fair-scheduler.xml say how long they wait. -->
  <property>
    <name>yarn.scheduler.fair.preemption</name>
    <value>true</value>
  </property>

</configuration>
