<View>
  <PolygonLabels name="label" toName="image" strokeWidth="1" pointSize="small" opacity="0.15">
    <Label value="branch" background="#FFD600" hotkey="1"/>
    <Label value="trunk" background="#00C8FF" hotkey="2"/>
  </PolygonLabels>
  <Image name="image" value="$image" maxWidth="100%" zoom="true" zoomControl="true" brightnessControl="true" contrastControl="true"/>
</View>
