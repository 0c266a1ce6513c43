<mujoco>
  <worldbody>
    <light pos="0 0 2"/>
    <geom name="floor" type="plane" size="2 2 .1"/>
    <body name="torso" pos="0 0 .36">
      <freejoint name="root"/>
      <geom name="box" type="box" size=".1 .1 .05"/>
      <site name="centre"/>
      <body name="leg" pos="0 0 -.1">
        <joint name="knee" axis="0 1 0" damping=".1"/>
        <geom name="foot" type="capsule" fromto="0 0 0 0 0 -.2" size=".04"/>
        <site name="tip" pos="0 0 -.2" size=".06"/>
      </body>
    </body>
  </worldbody>
  <actuator><motor joint="knee" gear="5" ctrlrange="-1 1"/></actuator>
  <sensor><touch name="touch" site="tip"/><gyro name="spin" site="centre"/></sensor>
</mujoco>
