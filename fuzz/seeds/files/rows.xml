<?xml version="1.0" encoding="UTF-8"?><!DOCTYPE a [<!ENTITY e "x">]>
<all xmlns:p="u"><!-- c --><c id="1"><p:name>O &amp; &#269;</p:name><tel kind="a"><![CDATA[5]]></tel></c>
<c id="2"><field name="city">Ulm</field><name/></c></all>
