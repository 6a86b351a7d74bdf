<clusternode id='heron'>
  <connect><qos><address type='WEBSOCKET'>ws://127.0.0.1:7600</address></qos></connect>
  <master type='DomainToMaster' stratum='1' dirtyRead='true' acceptOtherDefault='true'>
    <![CDATA[<key queryType='DOMAIN' domain='A'/>]]>
    <key queryType='XPATH'>//team[@name='x']</key>
    <key queryType='EXACT' oid='t'/>
    <filter type='GnuRegexFilter'>^a.*</filter>
    <filter type='ContentLenFilter'>80</filter>
  </master>
  <master partition='0'><key domain='JOBS'/></master>
</clusternode>
