<View>
  <PolygonLabels name="label" toName="image" strokeWidth="1" pointSize="small" opacity="0.15">
    <Label value="branch" background="#E6007E" hotkey="1"/>
    <Label value="trunk" background="#0078D4" hotkey="2"/>
  </PolygonLabels>
  <Image name="image" value="$image" maxWidth="100%" zoom="true" zoomControl="true" brightnessControl="true" contrastControl="true"/>
</View>
