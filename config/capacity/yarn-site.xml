<?xml version="1.0" encoding="UTF-8"?>
<!-- Capacity: each queue has a guaranteed share, and borrows what others leave idle. The queues are
     in capacity-scheduler.xml, and every setting is in docs/capacity.md. -->
<configuration>

  <!-- The scheduler. -->
  <property>
    <name>yarn.resourcemanager.scheduler.class</name>
    <value>org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler</value>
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

  <!-- Preemption: take borrowed containers back when their owner needs them. An ApplicationMaster
       has this many milliseconds to give a container up before it is killed. -->
  <property>
    <name>yarn.resourcemanager.scheduler.monitor.enable</name>
    <value>true</value>
  </property>
  <property>
    <name>yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill</name>
    <value>15000</value>
  </property>

  <!-- The priorities of apps do nothing while this is at its default of 0. -->
  <property>
    <name>yarn.cluster.max-application-priority</name>
    <value>10</value>
  </property>

  <!-- A refresh that removes a busy queue lets its apps finish first. Without this it is refused. -->
  <property>
    <name>heddle.scheduler.drain-removed-queues</name>
    <value>true</value>
  </property>

</configuration>
