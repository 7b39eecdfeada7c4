<?xml version="1.0"?>
<configuration>
  <!-- Containers run on while the NodeManager's service is restarted or upgraded. -->
  <property>
    <name>yarn.nodemanager.recovery.supervised</name>
    <value>true</value>
  </property>
</configuration>
