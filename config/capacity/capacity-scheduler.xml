<?xml version="1.0" encoding="UTF-8"?>
<!-- After a change, run `heddle check` on this folder, then `heddle rmadmin -refreshQueues`. -->
<configuration>

  <!-- Count vcores as well as memory. The default calculator counts memory alone. -->
  <property>
    <name>yarn.scheduler.capacity.resource-calculator</name>
    <value>org.apache.hadoop.yarn.util.resource.DominantResourceCalculator</value>
  </property>

  <!-- The fraction of a queue that ApplicationMasters may hold. Apps beyond it wait in ACCEPTED. The
       default, 0.1, runs one app at a time on a small cluster. -->
  <property>
    <name>yarn.scheduler.capacity.maximum-am-resource-percent</name>
    <value>0.3</value>
  </property>

  <!-- How many containers that name no host one heartbeat may place. The default is 1, which
       spreads them out but fills a cluster slowly. -->
  <property>
    <name>yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments</name>
    <value>16</value>
  </property>

  <!-- Three queues. The capacities of siblings add up to 100. -->
  <property>
    <name>yarn.scheduler.capacity.root.queues</name>
    <value>default,production,adhoc</value>
  </property>

  <!-- Apps that name no queue. One user may hold user-limit-factor times the capacity: here, all of
       an idle cluster. -->
  <property>
    <name>yarn.scheduler.capacity.root.default.capacity</name>
    <value>20</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.default.user-limit-factor</name>
    <value>5</value>
  </property>

  <!-- Half of the cluster is guaranteed, and its containers are never preempted. The maximum keeps
       it from borrowing what it would not give back. -->
  <property>
    <name>yarn.scheduler.capacity.root.production.capacity</name>
    <value>50</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.maximum-capacity</name>
    <value>70</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.user-limit-factor</name>
    <value>2</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.production.disable_preemption</name>
    <value>true</value>
  </property>

  <!-- Interactive work: the app that uses least goes first, and up to four users share evenly. -->
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.capacity</name>
    <value>30</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.maximum-capacity</name>
    <value>60</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.ordering-policy</name>
    <value>fair</value>
  </property>
  <property>
    <name>yarn.scheduler.capacity.root.adhoc.minimum-user-limit-percent</name>
    <value>25</value>
  </property>

  <!-- Where apps that name no queue go instead, by user (u) or group (g). The first match wins. -->
  <property>
    <name>yarn.scheduler.capacity.queue-mappings</name>
    <value>u:etl:production,g:analysts:adhoc</value>
  </property>

</configuration>
